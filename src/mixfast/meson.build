subdir('_core')

py.extension_module(
  'embed',
  embed_c,
  dependencies: libm,
  install: true,
  subdir: 'mixfast',
)
py.install_sources('__init__.pxd', 'embed.pxd', subdir: 'mixfast')
