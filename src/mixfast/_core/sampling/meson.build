modules += [
  'sampling/draws',
  'sampling/generators',
  'sampling/normals',
  'sampling/program',
  'sampling/quadrant',
  'sampling/quantile_table',
  'sampling/step',
  'sampling/step_archimedean',
  'sampling/step_elliptical',
  'sampling/step_explicit',
  'sampling/step_finite',
  'sampling/targets',
]
