# Each row's ten most similar rows. No model is needed.
ingest:
  kind: table
  source: data/vectors/*.parquet
  columns: {id: id}
  output: work/vectors
apply:
  action: neighbors
  input: work/vectors
  options: {n_neighbors: 10, metric: cosine}
  output: out/neighbors.parquet   # id, neighbor, rank, distance; or a .zarr name for a CSR matrix
