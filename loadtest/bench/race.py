"""One case, on Stator and on every peer in turn."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from loadtest.bench import timers
from loadtest.bench.plan import MIN_ITERATIONS, Case, Plan, Timer
from loadtest.model_folder import EXPORTERS

if TYPE_CHECKING:
    from loadtest.models.recipe import Recipe

STATOR, ONNXRUNTIME, STATIC_RUNTIME, EAGER, OPENVINO = ENGINES = (
    "Stator",
    "ONNX Runtime",
    "Static Runtime",
    "eager PyTorch",
    "OpenVINO",
)
# The fastest of these is the peer that the targets speak of.
RIVALS = (ONNXRUNTIME, STATIC_RUNTIME, EAGER)

# An engine, and the exporter of its file if it has a choice.
Entrant = tuple[str, str]


@dataclass(frozen=True)
class Race:
    name: str
    microseconds: Mapping[Entrant, float]
    # Why each of the other entrants did not run.
    absences: Mapping[Entrant, str]

    def best(self, *engines: str) -> float | None:
        times = (time for (engine, _), time in self.microseconds.items() if engine in engines)
        return min(times, default=None)

    def speedup(self, *engines: str) -> float | None:
        ours, theirs = self.best(STATOR), self.best(*engines)
        return theirs / ours if ours and theirs else None


def race(
    plan: Plan,
    name: str,
    ours: Mapping[Entrant, Timer],
    peers: Mapping[Entrant, Callable[[], Timer]],
    least: int = MIN_ITERATIONS,
) -> Race:
    """A peer that fails or answers wrongly is left out, with its cause."""
    entrants, absences = dict(ours), {}
    for entrant, prepare in peers.items():
        try:
            entrants[entrant] = prepare()
        except Exception as error:
            absences[entrant] = _brief(error)
    return Race(name, plan.alternate(entrants, least), absences)


def race_exports(plan: Plan, case: Case, recipe: "Recipe | None") -> Race:
    # Here, so that the sections without these peers need not wait for PyTorch's import.
    from loadtest.bench import python_peers

    requests = case.requests()
    ours: dict[Entrant, Timer] = {}
    peers: dict[Entrant, Callable[[], Timer]] = {}
    for exporter in EXPORTERS:
        model = case.folder.model(exporter)
        ours[STATOR, exporter] = timers.checked_stator(model, requests)
        peers[ONNXRUNTIME, exporter] = partial(timers.onnxruntime, model, requests)
        peers[OPENVINO, exporter] = partial(python_peers.openvino, model, requests)
    if recipe is not None:
        peers[EAGER, ""] = partial(python_peers.eager, recipe, requests)
        peers[STATIC_RUNTIME, ""] = lambda: timers.static_runtime(
            python_peers.write_torchscript(recipe, plan.scratch / "traced.pt"), requests
        )
    return race(plan, str(case), ours, peers, max(MIN_ITERATIONS, len(requests)))


def _brief(error: Exception) -> str:
    """One line for a table, without the folders of whichever machine built the peer."""
    text = str(error).partition("Exception raised from")[0]  # There libtorch's stack trace starts.
    text = re.sub(r"[\w./+-]*/[\w.+-]+", lambda path: Path(path[0]).name, text)
    text = " ".join(re.sub(r"[|`]", " ", text).split())
    return text if len(text) <= 200 else f"{text[:80]} ... {text[-115:]}"
