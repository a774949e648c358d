modules = [
  'arrays',
  'budget',
  'cells',
  'custom',
  'dictionary',
  'direct',
  'draws',
  'expert',
  'folding',
  'gauge',
  'guard',
  'handles',
  'hilbert_steps',
  'isa',
  'kernel',
  'lock',
  'merging',
  'mixture',
  'moments',
  'plots',
  'posterior',
  'predictor',
  'probes',
  'program',
  'regression',
  'ridge',
  'rule',
  'schedule',
  'series',
  'shocks',
  'spectral',
  'spline',
  'stairs',
  'standings',
  'step',
  'step_archimedean',
  'step_elliptical',
  'step_explicit',
  'step_finite',
  'store',
  'team',
  'tiled',
  'tree',
  'variation',
]

# One copy of Cython's memoryview code for all modules, which halves the build.
runtime = custom_target(
  output: 'runtime.c',
  command: [py, '-m', 'cython', '-3', '--generate-shared=@OUTPUT@'],
)
py.extension_module('runtime', runtime, install: true, subdir: 'mixfast/_core')

sources = ['../embed.pyx']
outputs = ['embed.c']
foreach name : modules
  sources += name + '.pyx'
  outputs += name + '.c'
endforeach
translated = custom_target(
  'translated',
  input: sources,
  output: outputs,
  depfile: 'translated.d',
  command: [
    py, translate, cython_flags, '--shared=mixfast._core.runtime',
    '--folder', '@OUTDIR@', '--depfile', '@DEPFILE@', '--sources', '@INPUT@',
  ],
)
embed_c = translated[0]

foreach i : range(modules.length())
  py.extension_module(
    modules[i],
    translated[i + 1],
    dependencies: [simd, numpy, libm],
    install: true,
    subdir: 'mixfast/_core',
  )
endforeach
