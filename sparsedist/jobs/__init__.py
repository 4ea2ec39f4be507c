"""Job files, and their three steps: ingest, train and apply."""
