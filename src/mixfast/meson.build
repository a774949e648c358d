modules = [
  '_isa',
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
