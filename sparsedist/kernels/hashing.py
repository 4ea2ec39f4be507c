"""SplitMix64. Stored models choose their held-out rows by it, so its bits must never change."""

from typing import Any

import numpy as np
from numba.extending import register_jitable

# 2⁶⁴ over the golden ratio: its multiples spread evenly.
GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@register_jitable(forceinline=True)  # type: ignore[untyped-decorator]
def scramble(words: Any) -> Any:
    """Each bit in changes half the bits out. Takes a uint64 array, or in a kernel one word."""
    words = (words ^ words >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ words >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return words ^ words >> np.uint64(31)
