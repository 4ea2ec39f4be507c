"""Cut delimited text between records, and catch stray quotes.

Arrow's parser lets a quote that is never closed swallow the rows after it without a word.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from sparsedist.arrays import Array
from sparsedist.ingest.streams import MAX_LINE_BYTES, Lines, count_lines
from sparsedist.kernels.jit import kernel

_QUOTE, _NEWLINE, _RETURN, _SPACE = b'"\n\r '


def whole_records(blocks: Iterable[Lines], separator: str) -> Iterator[tuple[Lines, list[int]]]:
    """Blocks that end outside quotes, and the lines blanked in each for having a stray quote."""
    rest = Lines(b"", 0)
    for block in blocks:
        if rest.text:
            block = Lines(rest.text + block.text, rest.first)
        whole, strays, rest = _cut(block, separator, len(rest.text) > MAX_LINE_BYTES)
        yield whole, strays
    if rest.text:
        yield _cut(rest, separator, True)[:2]


def has_stray_quote(text: bytes, separator: str) -> bool:
    return b'"' in text and _scan(np.frombuffer(text, np.uint8), ord(separator))[1]


def _cut(block: Lines, separator: str, is_last: bool) -> tuple[Lines, list[int], Lines]:
    text, line = block
    if b'"' not in text:
        return block, [], Lines(b"", 0)
    parts, strays, start = [], [], 0
    while start < len(text):
        length, is_stray = _scan(np.frombuffer(text, np.uint8, offset=start), ord(separator))
        parts.append(text[start : start + length])
        start += length
        if start < len(text):
            line += count_lines(parts[-1])
            if not (is_stray or is_last):
                break
            strays.append(line)
            start = text.index(b"\n", start)
    return Lines(b"".join(parts), block.first), strays, Lines(text[start:], line)


@kernel
def _scan(text: Array, separator: int) -> tuple[int, bool]:
    """The length of the sound records that `text` begins with, and whether a stray quote is next.

    `text` ends with a newline. A quote that is still open there is not yet known to be stray.
    """
    sound, at, previous = 0, 0, _NEWLINE
    while at < len(text):
        byte = text[at]
        at += 1
        if byte == _NEWLINE:
            sound = at
        elif byte == _QUOTE and previous in (separator, _NEWLINE):
            while at < len(text) and (text[at] != _QUOTE or text[at + 1] == _QUOTE):
                at += 2 if text[at] == _QUOTE else 1
            if at == len(text):
                break
            at += 1
            while text[at] == _SPACE and separator != _SPACE:
                at += 1
            if text[at] != separator and text[at] != _NEWLINE and text[at] != _RETURN:
                return sound, True
        previous = byte
    return sound, False
