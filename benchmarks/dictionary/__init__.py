"""Sparse coding and dictionary learning, against SPAMS and scikit-learn."""

from functools import partial

from benchmarks.dictionary import coding, learning, quality

CASES = {
    "coding": coding.ormp,
    "coders": coding.other_coders,
    "learning-8": partial(learning.race, 8),
    "learning-16": partial(learning.race, 16),
    "scaling": learning.scaling,
    "quality": quality.known_results,
}
