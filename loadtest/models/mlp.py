"""Linear layers with ReLU between them."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import nn

from loadtest.models.recipe import Recipe
from loadtest.models.weights import randomize


def relu_stack(widths: Sequence[int]) -> nn.Sequential:
    """Maps `widths[0]` features to `widths[-1]`, with no activation after the last layer."""
    layers: list[nn.Module] = []
    for width_in, width_out in pairwise(widths):
        layers += [nn.Linear(width_in, width_out), nn.ReLU()]
    return nn.Sequential(*layers[:-1])


def mlp(widths: Sequence[int], batches: Sequence[int]) -> Recipe:
    torch.manual_seed(2)
    module = relu_stack(widths)
    randomize(module)
    return Recipe(
        module=module,
        dynamic_axes={"features": {0: "batch"}},
        output_names=("score",),
        example={"features": torch.randn(2, widths[0])},
        cases={f"b{batch}": {"features": torch.randn(batch, widths[0])} for batch in batches},
    )
