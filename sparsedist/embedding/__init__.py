"""Neighborhood Preserving Embedding, and the neighbour graph that it stands on."""

from sparsedist.embedding.estimator import NPE
from sparsedist.embedding.graph import NeighborGraph, find_neighbors, neighbor_graph

__all__ = ["NPE", "NeighborGraph", "find_neighbors", "neighbor_graph"]
