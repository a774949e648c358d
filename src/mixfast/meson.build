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

# One copy of Cython's memoryview code for all modules, which halves the build.
runtime = custom_target(
  output: '_runtime.c',
  command: [meson.get_compiler('cython').cmd_array(), '-3', '--generate-shared=@OUTPUT@'],
)
py.extension_module('_runtime', runtime, install: true, subdir: 'mixfast')

foreach name : modules
  py.extension_module(
    name,
    name + '.pyx',
    cython_args: '--shared=mixfast._runtime',
    dependencies: [simd, numpy, libm],
    install: true,
    subdir: 'mixfast',
  )
endforeach

py.install_sources('__init__.pxd', 'embed.pxd', subdir: 'mixfast')
