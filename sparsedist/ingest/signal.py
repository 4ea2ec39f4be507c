"""Sound files, NumPy arrays or a table's column to one long signal."""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from itertools import accumulate, repeat
from typing import Any, Literal

import numpy as np
import soundfile
from pydantic import NonNegativeInt

from sparsedist.arrays import Array
from sparsedist.errors import InputError
from sparsedist.ingest.ahead import chain_ahead
from sparsedist.ingest.options import Column, Options, TableOptions
from sparsedist.ingest.reader import Reader
from sparsedist.ingest.stored import no_rows
from sparsedist.ingest.streams import format_of, open_stored, shown
from sparsedist.ingest.tabular import Page, Wanted, read_header, read_pages
from sparsedist.parallel import in_threads
from sparsedist.storage import places
from sparsedist.storage.datasets import Dataset
from sparsedist.storage.files import SourceFile
from sparsedist.storage.writing import RowWriter

_Load = Callable[[], tuple[Array, int]]  # gives samples, and how many bad ones were left out

_SAMPLES_AT_A_TIME = 2**22
# A recorder that writes to a pipe cannot know the length, and states one near 2 or 4 GB.
_UNKNOWN_LENGTH = 0x7FFF0000


class _TooNarrowError(Exception):
    """A file needs float64 after others that fit float32."""


class SignalColumns(Options):
    value: Column | None = None  # needed if a table or an NPZ file has several


class SignalReader(Reader, TableOptions):
    """The files' samples end to end. Sound is scaled to [-1, 1); other numbers stay as they are."""

    columns: SignalColumns = SignalColumns()
    channel: NonNegativeInt | Literal["mean"] | None = None  # needed if there are several
    dtype: Literal["float32", "float64"] | None = None  # by default, float32 if every file fits

    def write(self, files: list[SourceFile], url: str, previous: Dataset | None) -> dict[str, Any]:
        with suppress(_TooNarrowError):
            return self._join(files, url)
        places.remove(f"{url}/X")
        return self.model_copy(update={"dtype": "float64"})._join(files, url)

    def _join(self, files: list[SourceFile], url: str) -> dict[str, Any]:
        rates: dict[SourceFile, int] = {}
        lengths, n_skipped = dict.fromkeys(files, 0), 0
        loads = chain_ahead(zip(repeat(file), self._parts(file, rates)) for file in files)
        parts = in_threads(lambda each: (each[0], *each[1]()), loads)
        with ExitStack() as stack:
            writer, first_sound = None, None
            for file, samples, skipped in parts:
                first_sound = first_sound or (file if file in rates else None)
                if first_sound and file in rates and rates[file] != rates[first_sound]:
                    found = (f"{shown(each)} has {rates[each]} Hz" for each in (first_sound, file))
                    raise InputError(f"{' and '.join(found)}: resample them to one rate")
                if writer is None:
                    writer = stack.enter_context(RowWriter(f"{url}/X", samples.dtype))
                    dtype = samples.dtype
                if samples.dtype.itemsize > dtype.itemsize:
                    raise _TooNarrowError
                writer.append(samples)
                lengths[file] += len(samples)
                n_skipped += skipped
            if writer is None or writer.n_rows == 0:
                raise no_rows(files, n_skipped)
            writer.close()
        entries = [
            {"name": file.name, "url": shown(file), "start": stop - lengths[file], "stop": stop}
            for file, stop in zip(lengths, accumulate(lengths.values()), strict=True)
        ]
        summary = {"samples": writer.n_rows, "files": len(files), "skipped_rows": n_skipped}
        rate = rates[first_sound] if first_sound else None
        return {"files": entries, "sample_rate": rate, "summary": summary}

    def _parts(self, file: SourceFile, rates: dict[SourceFile, int]) -> Iterator[_Load]:
        yield from self._sound(file, rates) if format_of(file) == "sound" else self._column(file)

    def _sound(self, file: SourceFile, rates: dict[SourceFile, int]) -> Iterator[_Load]:
        name = shown(file)

        def convert(frames: Array) -> tuple[Array, int]:
            samples = self._one_channel(frames, name)
            if not np.isfinite(samples).all():
                raise InputError(f"{name} has samples that are NaN or infinite")
            return samples, 0

        try:
            with open_stored(file) as stream:
                # Given a Python file, libsndfile would take the GIL for every few kilobytes.
                source = file.url if places.is_local(file.url) else stream
                with soundfile.SoundFile(source) as sound:
                    _refuse_if_cut_short(sound, name)
                    rates[file] = sound.samplerate
                    is_wide = sound.subtype in ("PCM_32", "DOUBLE")
                    dtype = self.dtype or ("float64" if is_wide else "float32")
                    count = _SAMPLES_AT_A_TIME // sound.channels
                    while len(frames := sound.read(count, dtype, always_2d=True)):
                        yield partial(convert, frames)
        except soundfile.LibsndfileError as error:
            raise InputError(f"cannot read the sound {name}: {error.error_string}") from None

    def _column(self, file: SourceFile) -> Iterator[_Load]:
        if (name := self.columns.value) is None:
            if (header := read_header(file, self, Wanted())) is None:
                return iter(())
            if len(header.names) > 1:
                raise InputError(
                    f"{shown(file)} has {len(header.names)} columns, {header.names[:20]}: "
                    "choose one with `columns: {value: ...}`, or for decimal commas set `decimal`"
                )
            name = header.names[0]

        def convert(load: Callable[[], Page]) -> tuple[Array, int]:
            page = load()
            frames = page.matrix([name], self.dtype or page.natural_dtype([name]))
            samples = self._one_channel(frames, shown(file))
            page.reject(np.isnan(samples), name, "leaves a gap in the signal")
            return samples if (good := page.good_rows()) is None else samples[good], page.skipped

        return (partial(convert, load) for load in read_pages(file, self, Wanted(numbers=[name])))

    def _one_channel(self, frames: Array, name: str) -> Array:
        count = frames.shape[1]
        if self.channel == "mean":
            return np.asarray(frames.mean(axis=1))
        if (self.channel is None and count > 1) or (self.channel or 0) >= count:
            raise InputError(
                f"{name} has {count} channels (its second axis): set `channel` to a number from 0 "
                f"to {count - 1}, or to mean"
            )
        return frames[:, self.channel or 0]


def _refuse_if_cut_short(sound: Any, name: str) -> None:
    """libsndfile reads what is left of a WAV file, and only notes the loss in its log."""
    sizes = re.search(r"(?m)^data : (\d+) \(should be (\d+)\)", sound.extra_info)
    if sizes and int(sizes[2]) < int(sizes[1]) < _UNKNOWN_LENGTH:
        raise InputError(f"{name} is cut short: it has {sizes[2]} of its {sizes[1]} bytes of sound")
