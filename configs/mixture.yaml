# Cluster the rows of a Zarr array, and flag the least likely 1% of them.
train:
  input: data/patches.zarr
  model:
    type: gaussian_mixture
    n_components: [4, 8]  # the one with the lower BIC is kept
    contamination: 0.01
  output: models/patches
apply:
  action: predict
  output: out/clusters.parquet  # columns: cluster, anomaly_score, is_anomaly
