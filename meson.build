project(
  'mixfast', 'c',
  meson_version: '>=1.4',
  default_options: ['buildtype=release', 'c_std=gnu11'],
)

cc = meson.get_compiler('c')
if cc.get_id() not in ['gcc', 'clang']
  error('mixfast needs GCC or Clang: its kernels are written with their vector types.')
endif

py = import('python').find_installation(pure: false)
libm = cc.find_library('m', required: false)
numpy = dependency('numpy')

checks = get_option('checked') ? 'True' : 'False'
cython_flags = [
  '--fast-fail', '-Xlanguage_level=3', '-Xcdivision=True', '-Xwraparound=False',
  '-Xauto_pickle=False', '-Xboundscheck=' + checks, '-Xinitializedcheck=' + checks,
]
translate = files('src/translate.py')
# errno is never read, and setting it keeps sqrt from being one instruction.
add_project_arguments('-fno-math-errno', language: 'c')

subdir('src/simd')
subdir('src/mixfast')

# meson takes no pattern here, and Python leaves a cache in every folder that it imports from.
list_packages = 'import pathlib; print(*pathlib.Path("mixfast").glob("**/__init__.py"))'
caches = []
foreach package : run_command(py, '-c', list_packages, check: true).stdout().split()
  caches += package.substring(8).replace('__init__.py', '__pycache__')
endforeach
install_subdir(
  'mixfast',
  install_dir: py.get_install_dir(),
  install_tag: 'python-runtime',
  exclude_directories: caches,
)
