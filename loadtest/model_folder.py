"""The files of one exported model.

legacy/model.onnx   from the TorchScript-based exporter
dynamo/model.onnx   from the default exporter, with model.onnx.data beside it
pt2/FORM.pt2        from torch.export.save
CASE.in.npz         a request, keyed by input name
CASE.out.npz        what eager PyTorch answers, keyed by output name
variants/           for a model with ragged inputs, more such pairs: CASE-N.in.npz, CASE-N.out.npz
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]

EXPORTERS = ("legacy", "dynamo")
BENCHMARK_ROOT = Path(__file__).resolve().parents[1] / "build" / "models"

# How closely an export must match eager PyTorch.
RTOL = 1e-3
ATOL = 2e-4


@dataclass(frozen=True)
class ModelFolder:
    path: Path

    def model(self, exporter: str) -> Path:
        return self.path / exporter / "model.onnx"

    def archive(self, form: str) -> Path:
        return self.path / "pt2" / f"{form}.pt2"

    def inputs(self, case: str) -> Path:
        return self.path / f"{case}.in.npz"

    def expected(self, case: str) -> Path:
        return self.path / f"{case}.out.npz"

    def cases(self) -> list[str]:
        return sorted(file.name.removesuffix(".in.npz") for file in self.path.glob("*.in.npz"))

    def variant(self, case: str, number: int) -> str:
        """A name that `inputs` and `expected` take."""
        return f"variants/{case}-{number:02}"

    def variants(self, case: str) -> list[str]:
        count = len(list(self.path.glob(f"variants/{case}-*.in.npz")))
        return [self.variant(case, number) for number in range(count)]


def load_arrays(path: Path) -> Arrays:
    with np.load(path) as archive:
        return dict(archive)


def by_position(arrays: Arrays, prefix: str) -> Arrays:
    """Under the names that an archive also has for its tensors, such as INPUT__0."""
    return {f"{prefix}__{index}": array for index, array in enumerate(arrays.values())}


def save_arrays(path: Path, arrays: Arrays) -> None:
    np.savez(path, allow_pickle=False, **arrays)
