"""Benchmarks against peers: one package an algorithm, one adapter a peer."""
