modules = ['arrays', 'dense', 'handles', 'isa', 'lock']
foreach subject : ['forecasting', 'learning', 'rls', 'sampling', 'theory']
  subdir(subject)
endforeach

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
  outputs += name.underscorify() + '.c'
endforeach
translated = custom_target(
  'translated',
  input: sources,
  output: outputs,
  depfile: 'translated.d',
  command: [
    py, translate, cython_flags, '--shared=mixfast._core.runtime',
    '--depfile', '@DEPFILE@', '--sources', '@INPUT@', '--outputs', '@OUTPUT@',
  ],
)
embed_c = translated[0]

fs = import('fs')
foreach i : range(modules.length())
  py.extension_module(
    fs.name(modules[i]),
    translated[i + 1],
    dependencies: [simd, numpy, libm],
    install: true,
    subdir: fs.parent('mixfast/_core' / modules[i]),
  )
endforeach
