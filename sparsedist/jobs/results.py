"""What a step of a job reports."""

from typing import Any, NamedTuple


class Result(NamedTuple):
    step: str
    changed: bool  # false if there was nothing to do
    message: str
    figures: dict[str, Any]

    def __str__(self) -> str:
        return f"{self.step}: {self.message}"


def show(value: Any) -> str:
    """A figure as people read it."""
    if isinstance(value, dict) and value.get("$") in ("scalar", "float"):
        return show(value["value"])
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    return f"{value:.6g}" if hasattr(value, "is_integer") else str(value)


def scalars(metrics: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in metrics.items() if not isinstance(value, list | dict)}
