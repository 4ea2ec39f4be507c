# A click model that learns each day's files once, however often the job runs, and scores the
# day's requests straight from their CSV files.
ingest:
  kind: table
  source: data/clicks/*.csv
  columns:
    id: request
    label: clicked
    numeric: [price]
    categorical: [site, device]
    text: [query]
    crosses: [[site, device]]
  output: work/clicks
train:
  model: {type: sparse_linear_classifier}
  output: models/clicks
apply:
  action: predict_proba
  input: data/requests/*.csv
  output: out/click-probabilities.parquet
