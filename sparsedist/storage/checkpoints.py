"""A fit's state as one object, which on S3 is many times faster to write than a group."""

import io
import json
import logging
import zipfile
from typing import Any

import numpy as np

from sparsedist.arrays import Array
from sparsedist.errors import StoreError
from sparsedist.storage import places
from sparsedist.storage.encoding import decode, encode, fixed_width

logger = logging.getLogger(__name__)


class Checkpoint:
    """The file in `folder` for the fit that `key` identifies. Other files there are left alone."""

    def __init__(self, folder: places.Url, key: str) -> None:
        self.url = f"{places.absolute(folder)}/checkpoint-{key}.npz"
        # A folder for the parts of a state that is too large for one machine to gather.
        self.parts = self.url.removesuffix(".npz")

    def write(self, state: Any) -> None:
        arrays: dict[str, Array] = {}
        tree = json.dumps(encode(state, arrays, "state"))
        members: dict[str, Any] = {name: fixed_width(array) for name, array in arrays.items()}
        buffer = io.BytesIO()
        np.savez(buffer, tree=np.frombuffer(tree.encode(), np.uint8), **members)
        places.write_bytes(self.url, buffer.getvalue())

    def read(self) -> Any:
        """The state last written, or None if there is none or it is damaged."""
        if (content := places.read_bytes(self.url)) is None:
            return None
        try:
            with np.load(io.BytesIO(content), allow_pickle=False) as members:
                return decode(json.loads(members["tree"].tobytes()), members)
        except (zipfile.BadZipFile, EOFError, KeyError, TypeError, ValueError, StoreError) as error:
            logger.warning("Ignoring the damaged checkpoint %s: %s", places.redact(self.url), error)
            return None

    def remove(self) -> None:
        """An overlapping fit may be writing here, which is no reason to fail a finished one."""
        places.discard(self.url)
        places.discard(self.parts)
