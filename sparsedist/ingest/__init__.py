"""Users' files to Zarr, one reader a kind."""

# Import paths rather than classes, so that a job loads only the reader it uses.
READERS = {
    "ratings": "sparsedist.ingest.ratings:RatingsReader",
    "table": "sparsedist.ingest.table:TableReader",
    "libsvm": "sparsedist.ingest.libsvm:LibsvmReader",
    "images": "sparsedist.ingest.images:ImagesReader",
    "signal": "sparsedist.ingest.signal:SignalReader",
}
