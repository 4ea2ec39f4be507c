# Denoise without a model: each picture's noise level is estimated, and its own atoms are learnt.
apply:
  action: denoise
  input: data/noisy   # pictures; or one Zarr image of any size, with a .zarr output
  output: out/self-denoised
