"""A recommendation model: ragged embedding bags and dense features, crossed pairwise."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import nn

from loadtest.models.mlp import relu_stack
from loadtest.models.recipe import Inputs, Recipe
from loadtest.models.weights import randomize

DENSE_FEATURES = 13
MAX_IDS_PER_BAG = 5
# No sample holds this id, so the model answers the same with or without a padding index.
PADDING_ID = 0


@dataclass(frozen=True)
class DlrmSize:
    tables: int
    table_rows: int
    # The last of these is also the width of every table.
    bottom_widths: tuple[int, ...]
    top_widths: tuple[int, ...]


class Dlrm(nn.Module):
    def __init__(self, size: DlrmSize) -> None:
        super().__init__()
        width = size.bottom_widths[-1]
        self.bottom = relu_stack((DENSE_FEATURES, *size.bottom_widths))
        self.tables = nn.ModuleList(
            nn.EmbeddingBag(size.table_rows, width, mode="sum") for _ in range(size.tables)
        )
        vectors = size.tables + 1
        rows, columns = torch.tril_indices(vectors, vectors, offset=-1)
        self.register_buffer("lower_triangle", rows * vectors + columns)
        self.top = relu_stack((width + len(rows), *size.top_widths))

    def forward(self, dense: torch.Tensor, *bags: torch.Tensor) -> torch.Tensor:
        """`bags` holds indices, then offsets, for each table in turn."""
        projected = torch.relu(self.bottom(dense))
        pooled = [table(bags[2 * i], bags[2 * i + 1]) for i, table in enumerate(self.tables)]
        vectors = torch.stack([projected, *pooled], dim=1)
        products = torch.bmm(vectors, vectors.transpose(1, 2)).flatten(1)
        pairs = products.index_select(1, self.lower_triangle)
        return torch.sigmoid(self.top(torch.cat([projected, pairs], dim=1)))


def _inputs(size: DlrmSize, batch: int, min_ids_per_bag: int = 0) -> Inputs:
    inputs = {"dense": torch.randn(batch, DENSE_FEATURES)}
    for table in range(size.tables):
        counts = torch.randint(min_ids_per_bag, MAX_IDS_PER_BAG + 1, (batch,))
        ids = torch.randint(PADDING_ID + 1, size.table_rows, (int(counts.sum()),))
        inputs[f"indices_{table}"] = ids
        inputs[f"offsets_{table}"] = counts.cumsum(0) - counts
    return inputs


def _with_padding_index(module: Dlrm) -> Dlrm:
    """The default exporter needs a padding index, and the legacy one refuses it."""
    padded = copy.deepcopy(module)
    for table in padded.tables:
        table.padding_idx = PADDING_ID
    return padded


def dlrm(size: DlrmSize, batches: Sequence[int], variants: int = 0) -> Recipe:
    torch.manual_seed(5)
    module = Dlrm(size)
    randomize(module, gain=1.0)
    dynamic_axes = {"dense": {0: "batch"}}
    for table in range(size.tables):
        dynamic_axes[f"indices_{table}"] = {0: f"ids_{table}"}
        dynamic_axes[f"offsets_{table}"] = {0: "batch"}
    return Recipe(
        module=module,
        dynamic_axes=dynamic_axes,
        output_names=("score",),
        example=_inputs(size, batch=3, min_ids_per_bag=2),
        cases={f"b{batch}": _inputs(size, batch) for batch in batches},
        variants={
            f"b{batch}": [_inputs(size, batch) for _ in range(variants)] for batch in batches
        },
        dynamo_module=_with_padding_index(module),
    )
