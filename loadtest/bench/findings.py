"""What a section of the benchmark hands to the report."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal


@dataclass(frozen=True)
class Target:
    name: str
    # None if a peer that it needs did not run. That counts as missed.
    value: float | None
    bound: Literal["at least", "at most"]
    limit: float
    unit: str = "x"

    @property
    def met(self) -> bool:
        if self.value is None:
            return False
        return self.value >= self.limit if self.bound == "at least" else self.value <= self.limit


@dataclass
class Findings:
    title: str
    blocks: list[str] = field(default_factory=list)  # Markdown.
    targets: list[Target] = field(default_factory=list)
    # By file name; each draws into the path that it is given.
    plots: dict[str, Callable[[Path], None]] = field(default_factory=dict)

    def add_table(self, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
        if rows:
            self.blocks.append(table(header, rows))


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """A column without text is aligned right. None is a figure that is missing."""
    columns = zip(*rows, strict=True)
    rules = ("---" if any(isinstance(cell, str) for cell in cells) else "--:" for cells in columns)
    return "\n".join([_row(header), f"|{'|'.join(rules)}|", *map(_row, rows)])


def _row(cells: Iterable[object]) -> str:
    return f"| {' | '.join(map(_cell, cells))} |"


def _cell(value: object) -> str:
    if value is None:
        return "-"
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.2f}"
    return f"{value:,}" if isinstance(value, int) else str(value)
