"""Row blocks, the map-reduce round and the fit loop that every algorithm stands on."""

from sparsedist.engine.blocks import Accepts, Block
from sparsedist.engine.graph import Graph, Ref, add, deferred, nested
from sparsedist.engine.inputs import as_matrix, is_lazy, is_sparse
from sparsedist.engine.loop import FitLoop, Outcome, Step
from sparsedist.engine.mapping import map_rows
from sparsedist.engine.progress import Progress, listening
from sparsedist.engine.rows import PerBlock, Rows, open_rows, opened
from sparsedist.engine.workers import Held, Workers

__all__ = [
    "Accepts",
    "Block",
    "FitLoop",
    "Graph",
    "Held",
    "Outcome",
    "PerBlock",
    "Progress",
    "Ref",
    "Rows",
    "Step",
    "Workers",
    "add",
    "as_matrix",
    "deferred",
    "is_lazy",
    "is_sparse",
    "listening",
    "map_rows",
    "nested",
    "open_rows",
    "opened",
]
