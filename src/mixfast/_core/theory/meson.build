modules += [
  'theory/block_recursion',
  'theory/chords',
  'theory/envelope_recursion',
  'theory/exact_step',
  'theory/hilbert_steps',
  'theory/implicit_steps',
  'theory/leading_modes',
  'theory/trailing_modes',
  'theory/variation',
]
