"""Cut text into words: runs of letters and digits, in lower case."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsedist.arrays import Array
from sparsedist.ingest.strings import string_parts
from sparsedist.kernels.jit import kernel

# Each byte in lower case, or 0 for ASCII that is neither a letter nor a digit.
_FOLDED = np.array(
    [byte if byte > 127 else ord(chr(byte).lower()) * chr(byte).isalnum() for byte in range(256)],
    np.uint8,
)


def split_words(text: Any) -> tuple[Any, Array]:
    """All words of an Arrow string array, and the row of each."""
    if string_parts(text)[1].max(initial=0) > 127:
        text = pc.replace_substring_regex(pc.utf8_lower(text), r"[^\pL\pN\pM[:ascii:]]", " ")
    offsets, data = string_parts(text)
    n_bytes = int(offsets[-1] - offsets[0])
    ends, rows = np.empty((2, (n_bytes + len(text)) // 2 + 2), np.int32)
    letters = np.empty(n_bytes + 1, np.uint8)
    count = _split(offsets, data, letters, ends, rows)
    words = pa.StringArray.from_buffers(count, pa.py_buffer(ends), pa.py_buffer(letters))
    return words, rows[:count]


@kernel
def _split(offsets: Array, data: Array, letters: Array, ends: Array, rows: Array) -> int:
    """Every step writes, and moves on only if it should have: word ends are unpredictable."""
    one = np.uint64(1)
    n_letters = n_words = np.uint64(0)
    ends[0] = 0
    for row in range(len(offsets) - 1):
        first, in_word = n_words, np.uint64(0)
        for at in range(offsets[row], offsets[row + 1]):
            letter = _FOLDED[data[np.uint64(at)]]
            letters[n_letters], ends[n_words + one] = letter, n_letters
            is_letter = np.uint64(letter != 0)
            n_words += in_word & ~is_letter
            n_letters, in_word = n_letters + is_letter, is_letter
        ends[n_words + one] = n_letters
        n_words += in_word
        for word in range(first, n_words):
            rows[word] = row
    return int(n_words)
