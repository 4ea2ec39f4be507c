"""A file's content as a stream, wherever it is and however it is compressed."""

import codecs
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from sparsedist.errors import InputError
from sparsedist.storage import places
from sparsedist.storage.files import SourceFile, is_data

BLOCK_BYTES = 4 * 2**20
MAX_LINE_BYTES = 64 * 2**20

_SIGNATURES = re.compile(
    rb"(?P<gzip>\x1f\x8b)|(?P<bz2>BZh\d(1AY|\x17rE))|(?P<zstd>\(\xb5/\xfd)|(?P<lz4>\x04\"M\x18)"
    rb"|(?P<xz>\xfd7zXZ)|(?P<zip>PK\x03\x04)|(?P<parquet>PAR1\x15)|(?P<npy>\x93NUMPY)"
    rb"|(?P<sound>RIFF|RF64|fLaC)"
)
_DAMAGE = (EOFError, lzma.LZMAError, zipfile.BadZipFile, zlib.error, pa.ArrowException)


class Lines(NamedTuple):
    """Whole lines of UTF-8 text, and the number of the first, counted from 1."""

    text: bytes
    first: int

    def cut(self, n_bytes: int) -> list["Lines"]:
        """The lines that begin in the first `n_bytes`, and the others if there are any."""
        end = self.text.find(b"\n", n_bytes) + 1 or len(self.text)
        head, rest = self.text[:end], self.text[end:]
        return [Lines(head, self.first), Lines(rest, self.first + count_lines(head))][
            : 1 + bool(rest)
        ]


def shown(file: SourceFile) -> str:
    return places.redact(file.url)


@contextmanager
def open_stored(file: SourceFile) -> Iterator[Any]:
    """The file's bytes as stored. Damage that a library meets inside is reported by file name."""
    fs, path = places.locate(file.url)
    with open(path, "rb") if places.is_local(file.url) else fs.open(path) as stream:
        try:
            yield stream
        except (*_DAMAGE, OSError) as error:
            # Arrow reports damage as a bare OSError. One with a number is the system's.
            if isinstance(error, OSError) and (type(error) is not OSError or error.errno):
                raise
            raise InputError(f"{shown(file)} is damaged or cut short: {error}") from None


@contextmanager
def open_content(file: SourceFile) -> Iterator[Any]:
    """The file's bytes, decompressed."""
    with ExitStack() as stack:
        stream = stack.enter_context(open_stored(file))
        match signature(stream):
            case "gzip" | "bz2" | "zstd" | "lz4" as codec:
                stream = stack.enter_context(pa.CompressedInputStream(stream, codec))
            case "xz":
                stream = stack.enter_context(lzma.open(stream))
            case "zip":
                archive = stack.enter_context(zipfile.ZipFile(stream))
                stream = stack.enter_context(archive.open(_only_member(file, archive)))
        yield stream


def signature(stream: Any) -> str | None:
    """The binary format that a seekable stream begins with. Names are often missing or wrong."""
    found = _SIGNATURES.match(stream.read(8))
    stream.seek(0)
    return found.lastgroup if found else None


def format_of(file: SourceFile) -> str | None:
    fs, path = places.locate(file.url)  # a remote file, once opened, would be read far ahead
    found = signature(io.BytesIO(fs.cat_file(path, start=0, end=8) if file.size else b""))
    return "npz" if found == "zip" and file.url.lower().endswith(".npz") else found


def read_lines(file: SourceFile, encoding: str, hasher: Any = None) -> Iterator[Lines]:
    """The file in blocks that end with a newline. `hasher` is fed the decompressed content."""
    rest, number = b"", 1
    for piece in _utf8_pieces(file, encoding, hasher):
        end = piece.rfind(b"\n") + 1
        if end:
            text, rest = b"".join((rest, memoryview(piece)[:end])), piece[end:]
            yield Lines(text, number)
            number += count_lines(text)
        elif len(rest := rest + piece) > MAX_LINE_BYTES:
            raise InputError(f"{shown(file)}, line {number} is over {MAX_LINE_BYTES >> 20} MB long")


def after_line(number: int, blocks: Iterable[Lines]) -> Iterator[Lines]:
    """The blocks without the lines up to and including the one with this `number`."""
    for text, first in blocks:
        if first <= number:
            text, first = text.split(b"\n", number + 1 - first)[-1], number + 1
        if text:
            yield Lines(text, first)


def count_lines(text: bytes) -> int:
    # Several times faster than bytes.count, and without the GIL.
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))


def _utf8_pieces(file: SourceFile, encoding: str, hasher: Any) -> Iterator[bytes]:
    with open_content(file) as stream:
        piece = stream.read(BLOCK_BYTES)
        if piece.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            encoding = "utf-16"
        elif piece.startswith(codecs.BOM_UTF8):
            encoding, piece = "utf-8", piece.removeprefix(codecs.BOM_UTF8)
        decoder = codecs.getincrementaldecoder(encoding)()
        old_mac = b"\n" not in piece and b"\r" in piece[:-1]
        while piece:
            if hasher:
                hasher.update(piece)
            following = stream.read(BLOCK_BYTES)
            try:
                piece = (
                    piece if encoding == "utf-8" else decoder.decode(piece, not following).encode()
                )
            except UnicodeError as error:
                raise InputError(f"{shown(file)}: {error}; set `encoding`") from None
            piece = piece.replace(b"\r", b"\n") if old_mac else piece
            yield piece if following or piece.endswith(b"\n") else piece + b"\n"
            piece = following


def _only_member(file: SourceFile, archive: zipfile.ZipFile) -> str:
    names = [name for name in archive.namelist() if is_data(name)]
    if "[Content_Types].xml" in names or "mimetype" in names:
        raise InputError(f"{shown(file)} is a spreadsheet's own format: save it as CSV")
    if len(names) != 1:
        raise InputError(f"{shown(file)} holds {len(names)} files, not one: unpack it")
    return names[0]


def refuse_encoding(name: str, block: Lines) -> None:
    """Name the first line that is not UTF-8, if there is one."""
    try:
        block.text.decode()
    except UnicodeDecodeError as error:
        line = block.first + block.text.count(b"\n", 0, error.start)
        raise InputError(
            f"{name}, line {line} is not UTF-8: set `encoding`, to cp1252 if it is from Windows"
        ) from None
