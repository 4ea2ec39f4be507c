# Try several penalties in one pass over LIBSVM files, keep the best, and export its weights.
ingest:
  kind: libsvm
  source: data/libsvm/*.svm
  output: work/libsvm
train:
  model: {type: sparse_linear_classifier, alpha: [1.0e-5, 1.0e-4, 1.0e-3, 1.0e-2]}
  output: models/libsvm
apply:
  action: export
  output: out/weights.csv
