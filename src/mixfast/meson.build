modules = [
  '_budget',
  '_direct',
  '_engine',
  '_isa',
  '_kernel',
  '_spectral',
  '_tree',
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
