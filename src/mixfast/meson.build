modules = [
  '_budget',
  '_custom',
  '_descent',
  '_direct',
  '_engine',
  '_handles',
  '_isa',
  '_kernel',
  '_lock',
  '_moments',
  '_spectral',
  '_step',
  '_step_archimedean',
  '_step_elliptical',
  '_step_explicit',
  '_step_finite',
  '_tree',
  '_variation',
  'embed',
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

py.install_sources('__init__.pxd', 'embed.pxd', subdir: 'mixfast')
