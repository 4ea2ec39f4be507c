# Overlapping atoms for a long signal, some of them constrained, and its codes as CSR Zarr.
ingest:
  kind: signal
  source: data/signal/*.wav   # or NPY, or a column of a table
  output: work/signal
train:
  model:
    type: overlapping_dictionary
    n_components: 32
    block_size: 16
    overlap: 2
    n_nonzero_coefs: 2
    constraints:
      - {atoms: [0, 1], symmetry: even}
      - {atoms: [2, 3], symmetry: odd}
      - {atoms: [4, 5, 6, 7], shift: 4}
  output: models/signal
apply:
  action: transform
  output: out/codes.zarr
