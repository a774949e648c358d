project('seasons', 'c', 'cython', default_options: ['buildtype=release'])

py = import('python').find_installation(pure: false)
libm = meson.get_compiler('c').find_library('m', required: false)
py.extension_module('seasons', 'seasons.pyx', dependencies: libm, install: true)
