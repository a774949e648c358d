subdir('_core')

py.extension_module(
  'embed',
  'embed.pyx',
  cython_args: share_runtime,
  dependencies: libm,
  install: true,
  subdir: 'mixfast',
)
py.install_sources('__init__.pxd', 'embed.pxd', subdir: 'mixfast')
