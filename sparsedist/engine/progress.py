"""Progress events, for whoever listens: a log, a progress bar, a Prefect artifact."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple


class Progress(NamedTuple):
    """A stage of a fit has finished its `iteration`-th step."""

    stage: str
    iteration: int
    max_iter: int
    metrics: Mapping[str, float]

    def __str__(self) -> str:
        figures = ", ".join(f"{name} {value:.6g}" for name, value in self.metrics.items())
        return f"{self.stage}, step {self.iteration} of at most {self.max_iter}: {figures}"


Listener = Callable[[Progress], None]
_listeners: ContextVar[tuple[Listener, ...]] = ContextVar("listeners", default=())


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Call `listener` after each step of every fit inside the block."""
    token = _listeners.set((*_listeners.get(), listener))
    try:
        yield
    finally:
        _listeners.reset(token)


def announce(event: Progress) -> None:
    for listener in _listeners.get():
        listener(event)


def throttled(listener: Listener, seconds: float) -> Listener:
    """`listener`, called at once and then at most every so many `seconds`."""
    due = 0.0

    def sometimes(event: Progress) -> None:
        nonlocal due
        if time.monotonic() >= due:
            listener(event)
            due = time.monotonic() + seconds

    return sometimes


@contextmanager
def timing() -> Iterator[dict[str, float]]:
    """Yield the seconds spent in each stage. A stage's first step includes its preparation."""
    seconds: dict[str, float] = {}
    last = time.monotonic()

    def charge(event: Progress) -> None:
        nonlocal last
        began, last = last, time.monotonic()
        seconds[event.stage] = seconds.get(event.stage, 0.0) + last - began

    with listening(charge):
        yield seconds
