"""Compiled building blocks that several algorithms share. They know NumPy and Numba only."""
