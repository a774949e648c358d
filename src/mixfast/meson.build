modules = [
  '_budget',
  '_descent',
  '_direct',
  '_engine',
  '_isa',
  '_kernel',
  '_moments',
  '_spectral',
  '_step',
  '_step_archimedean',
  '_step_elliptical',
  '_step_explicit',
  '_step_finite',
  '_tree',
  '_variation',
]

foreach name : modules
  py.extension_module(
    name,
    name + '.pyx',
    dependencies: [simd, numpy, libm],
    install: true,
    subdir: 'mixfast',
  )
endforeach
