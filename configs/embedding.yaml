# Reduce vectors to 32 dimensions, and write them with their ids.
ingest:
  kind: table
  source: data/vectors/*.parquet   # an id column, and a list column or numeric columns
  columns: {id: id}
  output: work/vectors
train:
  model: {type: npe, n_components: 32}
  output: models/embedding
apply:
  action: transform
  output: out/embedding.parquet
