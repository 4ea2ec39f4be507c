# Score a file of (user, item) pairs with the model that ratings.yaml trains.
apply:
  action: predict
  input: data/pairs.csv
  model: models/ratings
  output: out/predictions.parquet
