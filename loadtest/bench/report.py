"""Turns findings into Markdown, and puts that in the documentation."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from loadtest.bench.findings import Findings, Target, table

# Beside the page, wherever that lies.
PLOT_FOLDER = "performance"
BEGIN = "<!-- ./dev bench --update-docs replaces all from here -->"
END = "<!-- to here. -->"


def render(conditions: str, sections: Sequence[Findings]) -> str:
    blocks = [conditions]
    if targets := [target for section in sections for target in section.targets]:
        blocks += [
            "### Targets",
            f"{sum(target.met for target in targets)} of {len(targets)} are met.",
            table(("what", "target", "measured", "result"), [*map(_target_row, targets)]),
        ]
    for section in sections:
        pictures = (f"![{section.title}]({PLOT_FOLDER}/{name})" for name in section.plots)
        blocks += [f"### {section.title}", *pictures, *section.blocks]
    return "\n\n".join(blocks) + "\n"


def write(text: str, sections: Sequence[Findings], folder: Path) -> None:
    (folder / PLOT_FOLDER).mkdir(parents=True, exist_ok=True)
    (folder / "report.md").write_text(text)
    for section in sections:
        for name, draw in section.plots.items():
            draw(folder / PLOT_FOLDER / name)


def update_page(page: Path, folder: Path) -> None:
    """With what `write` left in `folder`."""
    before, begin, rest = page.read_text().partition(BEGIN)
    _, end, after = rest.partition(END)
    if not (begin and end):
        raise ValueError(f"{page} lacks the lines {BEGIN} and {END}")
    page.write_text(f"{before}{BEGIN}\n\n{(folder / 'report.md').read_text()}\n{END}{after}")
    shutil.copytree(folder / PLOT_FOLDER, page.parent / PLOT_FOLDER, dirs_exist_ok=True)


def _target_row(target: Target) -> tuple[str, ...]:
    measured = "not measured" if target.value is None else f"{target.value:.2f}{target.unit}"
    wanted = f"{target.bound} {target.limit:g}{target.unit}"
    return target.name, wanted, measured, "met" if target.met else "**missed**"
