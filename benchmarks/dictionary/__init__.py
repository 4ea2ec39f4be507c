"""Sparse coding and dictionary learning, against SPAMS and scikit-learn."""

from functools import partial

from benchmarks.dictionary import coding, learning, quality, scaling, shapes

CASES = {
    "scoring": coding.ormp,
    "coders": coding.other_coders,
    "learning-8": partial(learning.race, 8),
    "learning-16": partial(learning.race, 16),
    "small": shapes.small,
    "shapes": shapes.shapes,
    "workers": scaling.workers,
    "workers-mod": scaling.workers_mod,
    "beyond-memory": scaling.beyond,
    "denoising-scale": scaling.denoising,
    "quality": quality.known_results,
}
