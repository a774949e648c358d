modules = [
  'arrays',
  'budget',
  'custom',
  'direct',
  'handles',
  'hilbert_steps',
  'isa',
  'kernel',
  'lock',
  'moments',
  'rule',
  'schedule',
  'spectral',
  'step',
  'step_archimedean',
  'step_elliptical',
  'step_explicit',
  'step_finite',
  'store',
  'tree',
  'variation',
]

# One copy of Cython's memoryview code for all modules, which halves the build.
runtime = custom_target(
  output: 'runtime.c',
  command: [meson.get_compiler('cython').cmd_array(), '-3', '--generate-shared=@OUTPUT@'],
)
py.extension_module('runtime', runtime, install: true, subdir: 'mixfast/_core')
share_runtime = '--shared=mixfast._core.runtime'

foreach name : modules
  py.extension_module(
    name,
    name + '.pyx',
    cython_args: share_runtime,
    dependencies: [simd, numpy, libm],
    install: true,
    subdir: 'mixfast/_core',
  )
endforeach
