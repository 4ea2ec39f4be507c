# Learn atoms from clean pictures, and use them to denoise others. The results keep their names.
ingest:
  kind: images
  source: data/pictures
  patch_size: 8
  remove_mean: true
  output: work/patches
train:
  model: {type: dictionary, n_components: 256, n_nonzero_coefs: 8}
  output: models/atoms
apply:
  action: denoise
  input: data/noisy
  output: out/denoised
