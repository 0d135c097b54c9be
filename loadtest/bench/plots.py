"""The report's pictures."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter

from loadtest.bench.race import OPENVINO, RIVALS, Race

MET, MISSED = "tab:blue", "tab:red"


def speedups(races: Sequence[Race], limits: Mapping[str, float], path: Path) -> None:
    """Bars start at 1, so that a loss points the other way."""
    figure = Figure(figsize=(8, 1.4 + 0.28 * len(races)), layout="constrained")
    axes = figure.subplots()
    legend = {}
    for row, race in enumerate(races):
        limit = limits.get(race.name)
        if speedup := race.speedup(*RIVALS):
            met = speedup >= (limit or 1)
            bar = axes.barh(row, speedup - 1, left=1, height=0.6, color=MET if met else MISSED)
            legend["the peer, target met" if met else "the peer, target missed"] = bar
        if other := race.speedup(OPENVINO):
            legend[OPENVINO] = axes.scatter(other, row, color="tab:orange", s=18, zorder=3)
        if limit:
            legend["target"] = axes.scatter(limit, row, color="black", marker="|", s=150, zorder=4)
    axes.axvline(1, color="grey", linewidth=0.8)
    axes.set_yticks(range(len(races)), [race.name for race in races])
    axes.set(xscale="log", xlabel="their time over Stator's", ylim=(len(races) - 0.5, -0.5))
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.xaxis.set_minor_formatter(NullFormatter())
    figure.legend(legend.values(), legend.keys(), loc="outside upper center", ncols=4)
    _save(figure, path)


def serving(
    cpu: Mapping[str, Mapping[str, float]], sweeps: Mapping[str, Mapping[str, Any]], path: Path
) -> None:
    """Both are by case and then by server."""
    figure = Figure(figsize=(9, 2.8 * len(cpu)), layout="constrained")
    for case, (bars, curves) in zip(cpu, figure.subplots(len(cpu), 2, squeeze=False), strict=True):
        for name, microseconds in cpu[case].items():
            bars.bar_label(bars.bar(name, microseconds), fmt="%.1f")
            answered = (trial for trial in sweeps[case][name]["trials"] if trial["ok"])
            points = sorted((trial["rate"], trial["p99_us"] / 1e3) for trial in answered)
            curves.plot([x for x, _ in points], [y for _, y in points], marker="o", label=name)
        bars.set(title=case, ylabel="CPU per request (µs)", ymargin=0.15)
        curves.axhline(next(iter(sweeps[case].values()))["p99_limit_ms"], color="grey", ls=":")
        curves.set(title=case, xlabel="offered requests/s", ylabel="p99 (ms)", yscale="log")
        curves.xaxis.set_major_formatter(EngFormatter(sep=""))
        curves.legend()
    _save(figure, path)


def _save(figure: Figure, path: Path) -> None:
    # Text stays text and nothing is random, so the files are small and change only with the data.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "stator"}):
        figure.savefig(path, metadata={"Date": None})
