# From ratings files to each user's ten best unseen items. Run it nightly: new files are added to
# the data set, and the fit goes on from the current model.
ingest:
  kind: ratings
  source: data/ratings/*.csv
  columns: {row: user, column: item, value: rating}
  output: work/ratings
train:
  model: {type: soft_impute, clip: true, warm_start: true}
  output: models/ratings
apply:
  action: recommend
  options: {n: 10}
  output: out/top10.parquet
