"""The sparse coders, each for a block of signals in memory."""
