"""Sound files, NumPy arrays or a table's column to one long signal."""

import re
from collections.abc import Callable, Iterator
from typing import Any, Literal

import numpy as np
import soundfile
from pydantic import NonNegativeInt

from sparsedist.arrays import Array
from sparsedist.errors import InputError
from sparsedist.ingest.options import Column, Options, TableOptions
from sparsedist.ingest.parallel import in_threads
from sparsedist.ingest.reader import Reader
from sparsedist.ingest.stored import no_rows
from sparsedist.ingest.streams import format_of, open_stored, shown
from sparsedist.ingest.tabular import Page, Wanted, read_header, read_pages
from sparsedist.storage.datasets import Dataset
from sparsedist.storage.files import SourceFile
from sparsedist.storage.writing import RowWriter

_FRAMES_AT_A_TIME = 2**19
# A recorder that writes to a pipe cannot know the length, and states one near 2 or 4 GB.
_UNKNOWN_LENGTH = 0x7FFF0000


class SignalColumns(Options):
    value: Column | None = None  # needed if a table or an NPZ file has several


class SignalReader(Reader, TableOptions):
    """The files' samples end to end. Sound is scaled to [-1, 1); other numbers stay as they are."""

    columns: SignalColumns = SignalColumns()
    channel: NonNegativeInt | Literal["mean"] | None = None  # needed if there are several
    dtype: Literal["float32", "float64"] | None = None  # by default, float32 if the first file fits

    def write(self, files: list[SourceFile], url: str, previous: Dataset | None) -> dict[str, Any]:
        writer, n_skipped, entries = None, 0, []
        rates: dict[int, str] = {}
        for file in files:
            start = writer.n_rows if writer else 0
            parts = self._sound(file, rates) if format_of(file) == "sound" else self._column(file)
            for samples, skipped in parts:
                writer = writer or RowWriter(f"{url}/X", samples.dtype)
                writer.append(samples)
                n_skipped += skipped
            stop = writer.n_rows if writer else 0
            entries.append({"name": file.name, "url": shown(file), "start": start, "stop": stop})
        if writer is None or writer.n_rows == 0:
            raise no_rows(files, n_skipped)
        writer.close()
        summary = {"samples": writer.n_rows, "files": len(files), "skipped_rows": n_skipped}
        return {"files": entries, "sample_rate": next(iter(rates), None), "summary": summary}

    def _sound(self, file: SourceFile, rates: dict[int, str]) -> Iterator[tuple[Array, int]]:
        try:
            with open_stored(file) as stream, soundfile.SoundFile(stream) as sound:
                _refuse_if_cut_short(sound, shown(file))
                rates.setdefault(sound.samplerate, shown(file))
                if len(rates) > 1:
                    found = " and ".join(f"{name} has {rate} Hz" for rate, name in rates.items())
                    raise InputError(f"{found}: resample them to one rate")
                is_wide = sound.subtype in ("PCM_32", "DOUBLE")
                dtype = self.dtype or ("float64" if is_wide else "float32")
                for frames in sound.blocks(_FRAMES_AT_A_TIME, dtype=dtype, always_2d=True):
                    samples = self._one_channel(frames, shown(file))
                    if not np.isfinite(samples).all():
                        raise InputError(f"{shown(file)} has samples that are NaN or infinite")
                    yield samples, 0
        except soundfile.LibsndfileError as error:
            raise InputError(f"cannot read the sound {shown(file)}: {error.error_string}") from None

    def _column(self, file: SourceFile) -> Iterator[tuple[Array, int]]:
        if (name := self.columns.value) is None:
            if (header := read_header(file, self, Wanted())) is None:
                return iter(())
            if len(header.names) > 1:
                raise InputError(
                    f"{shown(file)} has {len(header.names)} columns, {header.names[:20]}: "
                    "choose one with `columns: {value: ...}`"
                )
            name = header.names[0]

        def convert(load: Callable[[], Page]) -> tuple[Array, int]:
            page = load()
            frames = page.matrix([name], self.dtype or page.natural_dtype([name]))
            samples = self._one_channel(frames, shown(file))
            page.reject(np.isnan(samples), name, "leaves a gap in the signal")
            return samples if (good := page.good_rows()) is None else samples[good], page.skipped

        return in_threads(convert, read_pages(file, self, Wanted(numbers=[name])))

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
