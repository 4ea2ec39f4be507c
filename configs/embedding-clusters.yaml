# A chain: project with NPE, then cluster. Both models are versioned together, and clusters keep
# their numbers from one version to the next.
ingest:
  kind: table
  source: data/vectors/*.parquet
  columns: {id: id}
  output: work/vectors
train:
  model:
    - {type: npe, n_components: 12}
    - {type: gaussian_mixture, n_components: 10, contamination: 0.01}
  output: models/clusters
apply:
  action: predict
  output: out/clusters.parquet   # id, embedding, cluster, anomaly_score, is_anomaly
