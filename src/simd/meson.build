# Each source is compiled once per instruction set; isa.h picks among the copies at run time.
# learning/ has the inner loops of the stores in src/mixfast/_core/learning.
simd_sources = files(
  'dense.c',
  'elementary.c',
  'isa.c',
  'least_squares.c',
  'linear_steps.c',
  'logarithms.c',
  'negative_variation.c',
  'per_step.c',
  'products.c',
  'triangles.c',
  'learning/cell_sums.c',
  'learning/chebyshev_sums.c',
  'learning/feature_sums.c',
  'learning/feature_rules.c',
  'learning/gradient_step.c',
  'learning/kernel_sums.c',
  'learning/line_sums.c',
  'learning/learner_lanes.c',
  'learning/projection.c',
  'learning/row_sums.c',
  'learning/run_lanes.c',
  'learning/spline_sums.c',
  'learning/tile_sums.c',
  'learning/tree_sums.c',
  'learning/truncated_sums.c',
)

instruction_sets = {'baseline': []}
if host_machine.cpu_family() == 'x86_64'
  instruction_sets += {
    'avx2': ['-mavx2', '-mfma'],
    'avx512': ['-mavx2', '-mfma', '-mavx512f', '-mavx512dq', '-mavx512vl'],
  }
endif

# Sources that say where to fuse a multiplication with an addition, so that their loops round alike.
explicitly_fused = files('copula_steps.c', 'uniforms.c')

simd_libraries = []
foreach name, flags : instruction_sets
  foreach contraction, sources : {'fast': simd_sources, 'off': explicitly_fused}
    simd_libraries += static_library(
      'simd_' + name + (contraction == 'off' ? '_explicit' : ''),
      sources,
      c_args: flags + ['-DMF_ISA=' + name, '-ffp-contract=' + contraction],
      gnu_symbol_visibility: 'hidden',
      override_options: ['warning_level=2'],
      pic: true,
    )
  endforeach
endforeach

simd = declare_dependency(link_with: simd_libraries, include_directories: '.')
