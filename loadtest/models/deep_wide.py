"""The deep-and-wide ranking model that PyTorch's Static Runtime is benchmarked on."""

from collections.abc import Sequence

import torch
from torch import nn

from loadtest.models.recipe import Inputs, Recipe

EMBEDDING_SIZE = 32
WIDE_FEATURES = 50
CLAMP_LIMIT = 10.0


class DeepWide(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.shift = nn.Parameter(torch.randn(1, WIDE_FEATURES))
        # Wide enough that some features of most rows reach the clamp.
        self.scale = nn.Parameter(4 * torch.randn(1, WIDE_FEATURES))
        self.linear = nn.Linear(1 + WIDE_FEATURES, 1)
        # Small enough that the sigmoid does not saturate and hide errors.
        nn.init.normal_(self.linear.weight, std=0.03)
        nn.init.constant_(self.linear.weight[:, 0], 0.1)

    def forward(
        self, ad_emb: torch.Tensor, user_emb: torch.Tensor, wide: torch.Tensor
    ) -> torch.Tensor:
        features = torch.clamp((wide + self.shift) * self.scale, -CLAMP_LIMIT, CLAMP_LIMIT)
        affinity = torch.bmm(ad_emb, user_emb.transpose(1, 2)).flatten(1)
        return torch.sigmoid(self.linear(torch.cat([affinity, features], dim=1)))


def _inputs(batch: int) -> Inputs:
    return {
        "ad_emb": torch.randn(batch, 1, EMBEDDING_SIZE),
        "user_emb": torch.randn(batch, 1, EMBEDDING_SIZE),
        "wide": torch.randn(batch, WIDE_FEATURES),
    }


def deep_wide(batches: Sequence[int]) -> Recipe:
    torch.manual_seed(1)
    return Recipe(
        module=DeepWide().eval(),
        dynamic_axes={name: {0: "batch"} for name in ("ad_emb", "user_emb", "wide")},
        output_names=("score",),
        example=_inputs(2),
        cases={f"b{batch}": _inputs(batch) for batch in batches},
    )
