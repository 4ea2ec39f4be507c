"""Parse LIBSVM text, `label index:value ... # comment`, without the GIL."""

from typing import Any, NamedTuple

import numpy as np

from sparsedist.arrays import Array
from sparsedist.ingest.streams import count_lines
from sparsedist.kernels.jit import inline, kernel

MAX_INDEX = 2**31 - 2
FAULTS = (
    "it does not begin with one number as its label",
    "it has a feature that is not index:value",
    "it has a value that is not a finite float32 number",
    f"it has an index above {MAX_INDEX:,}",
    "it has an index twice",
)
_LABEL, _PAIR, _VALUE, _INDEX, _TWICE = range(1, 6)
_SOUND = 0

_u64 = np.uint64
_i64: Any = np.int64  # Numba's int() would leave an unsigned number unsigned
_ONE = _u64(1)
_NEWLINE, _SPACE, _HASH, _COLON, _PLUS, _MINUS, _POINT, _ZERO, _E = b"\n #:+-.0e"
_QID = np.array(list(b"qid:"), np.uint8)
_POWERS = np.array([float(f"1e{power}") for power in range(309)])
_FLOAT32_MAX = float(np.finfo(np.float32).max)


class Parsed(NamedTuple):
    labels: Array  # NaN for a row without one
    data: Array
    indices: Array  # as written, ascending in each row
    indptr: Array
    lines: Array  # of each row, from 0
    faults: Array  # for each line, 0 or one more than its place in FAULTS


def parse(text: bytes, needs_labels: bool) -> Parsed:
    """The sound rows of whole lines of text."""
    characters = np.frombuffer(text, np.uint8)
    n_lines, n_pairs = count_lines(text), np.count_nonzero(characters == _COLON)
    labels, lines = np.empty(n_lines), np.empty(n_lines, np.int32)
    data, indices = np.empty(n_pairs, np.float32), np.empty(n_pairs, np.int32)
    indptr, faults = np.zeros(n_lines + 1, np.int32), np.zeros(n_lines, np.uint8)
    n_rows = _parse(characters, needs_labels, labels, data, indices, indptr, lines, faults)
    end = indptr[n_rows]
    return Parsed(
        labels[:n_rows], data[:end], indices[:end], indptr[: n_rows + 1], lines[:n_rows], faults
    )


@inline
def _digit(text: Array, at: Any) -> Any:
    """The digit's value, or 10 and above for any other character."""
    return _u64(text[at]) - _u64(_ZERO)


@inline
def _ends_token(byte: Any) -> Any:
    return byte <= _SPACE or byte == _HASH


@inline
def _after_spaces(text: Array, at: Any) -> Any:
    while text[at] <= _SPACE and text[at] != _NEWLINE:
        at += _ONE
    return at


@inline
def _whole_number(text: Array, at: Any) -> tuple[Any, Any]:
    """The value of the digits at `at`, and their end. It stops growing once it is out of range."""
    value = _u64(0)
    while _digit(text, at) < 10:
        if value <= _u64(MAX_INDEX):
            value = value * _u64(10) + _digit(text, at)
        at += _ONE
    return value, at


@inline
def _number(text: Array, at: Any) -> tuple[float, Any]:
    """The value of the token at `at`, or NaN, and where reading stopped."""
    if text[at + _u64(text[at] != _NEWLINE)] <= _SPACE and _digit(text, at) < 10:
        return float(_digit(text, at)), at + _ONE  # most values are a plain 1
    sign = -1.0 if text[at] == _MINUS else 1.0
    at += _u64(text[at] == _MINUS or text[at] == _PLUS)
    mantissa, power, n_digits, in_fraction = 0, 0, 0, False
    while True:
        digit = _digit(text, at)
        if digit < 10:
            if mantissa < 10**17:
                mantissa, power = mantissa * 10 + _i64(digit), power - in_fraction
            else:
                power += not in_fraction
            n_digits += 1
        elif text[at] == _POINT and not in_fraction:
            in_fraction = True
        else:
            break
        at += _ONE
    if text[at] | 32 == _E:
        negative = text[at + _ONE] == _MINUS
        start = at + _ONE + _u64(negative or text[at + _ONE] == _PLUS)
        exponent, at = _whole_number(text, start)
        power += -_i64(exponent) if negative else _i64(exponent)
        n_digits *= at > start
    if n_digits == 0 or not _ends_token(text[at]):
        return np.nan, at
    scale = _POWERS[abs(power)] if abs(power) < len(_POWERS) else np.inf
    return sign * (mantissa / scale if power < 0 else mantissa * scale), at


@inline
def _is_qid(text: Array, at: Any) -> bool:
    for letter in range(len(_QID)):
        if text[at] != _QID[letter]:
            return False
        at += _ONE
    return True


@inline
def _pairs(text: Array, at: Any, data: Array, indices: Array, end: Any) -> tuple[int, Any, Any]:
    """Append a line's pairs. Returns a fault, where reading stopped, and the new end."""
    while True:
        at = _after_spaces(text, at)
        if _ends_token(text[at]):
            return _SOUND, at, end
        index, colon = _whole_number(text, at)
        if colon == at and _is_qid(text, at):
            at = _whole_number(text, at + _u64(4))[1]
            continue
        if colon == at or text[colon] != _COLON:
            return _PAIR, at, end
        if index > MAX_INDEX:
            return _INDEX, at, end
        value, at = _number(text, colon + _ONE)
        if not abs(value) <= _FLOAT32_MAX:
            return _VALUE, at, end
        data[end], indices[end] = value, index
        end += _ONE


@inline
def _ascends(indices: Array, start: int, stop: int) -> bool:
    descents = 0
    for at in range(start + 1, stop):
        descents += indices[_u64(at)] <= indices[_u64(at - 1)]
    return descents == 0


@inline
def _shell_sort(data: Array, indices: Array, start: int, stop: int) -> None:
    gap = stop - start
    while gap > 1:
        gap = gap * 2 // 5 | 1 if gap > 16 else 1
        for at in range(start + gap, stop):
            value, index, to = data[at], indices[at], at
            while to - gap >= start and indices[to - gap] > index:
                data[to], indices[to] = data[to - gap], indices[to - gap]
                to -= gap
            data[to], indices[to] = value, index


@kernel
def _parse(
    text: Array,
    needs_labels: bool,
    labels: Array,
    data: Array,
    indices: Array,
    indptr: Array,
    lines: Array,
    faults: Array,
) -> int:
    """Fill the arrays and return the number of rows. The last newline bounds every read."""
    at, row = _u64(0), 0
    for line in range(len(faults)):
        at = _after_spaces(text, at)
        if not _ends_token(text[at]):
            label, after = _number(text, at)
            start = _i64(indptr[row])
            if np.isfinite(label) or (text[after] == _COLON and not needs_labels):
                at = after if np.isfinite(label) else at
                fault, at, end = _pairs(text, at, data, indices, _u64(start))
            else:
                fault, end = _LABEL, _u64(start)
            if not fault and not _ascends(indices, start, _i64(end)):
                _shell_sort(data, indices, start, _i64(end))
                fault = _SOUND if _ascends(indices, start, _i64(end)) else _TWICE
            faults[line] = fault
            if not fault:
                labels[row], lines[row], indptr[row + 1] = label, line, end
                row += 1
        while text[at] != _NEWLINE:
            at += _ONE
        at += _ONE
    return row
