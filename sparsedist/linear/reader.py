"""Bring each task of a graph its rows, moving and holding as few others as possible."""

from collections.abc import Sequence
from typing import TypeAlias

from sparsedist.engine import Block, Graph, Ref, Rows
from sparsedist.linear.hands import Cut, copy_out

# For one task: blocks, as an argument for `graph.call`, and a cut of each.
Share: TypeAlias = tuple[list[Ref], tuple[Cut, ...]]


def in_turn(rows: Rows, graph: Graph, hands: Sequence[dict[int, Cut]]) -> list[Share]:
    """For tasks that are done with one block before they need the next: see `opened`."""
    return [([rows.source(graph, index) for index in cuts], tuple(cuts.values())) for cuts in hands]


def together(rows: Rows, graph: Graph, hands: Sequence[dict[int, Cut]]) -> list[Share]:
    """For tasks that need all their rows at once."""
    # Threads share blocks for nothing. Otherwise it pays to move or keep only the rows needed.
    if rows.cached and rows.workers.client is None:
        return in_turn(rows, graph, hands)
    blocks = {index: rows.block(graph, index) for index in sorted(set().union(*hands))}
    pieces = [graph.call(_cut_out, blocks[i], cut) for cuts in hands for i, cut in cuts.items()]
    # Cut now, beside their blocks: a task's own worker would fetch the blocks whole.
    held = iter(graph.run(keep=pieces)[1])
    return [
        ([next(held) for _ in cuts], tuple(Cut(0, cut.stop - cut.start) for cut in cuts.values()))
        for cuts in hands
    ]


def _cut_out(block: Block, cut: Cut) -> Block:
    return copy_out(block, cut.rows(block.X.shape[0]))
