"""Image classifiers."""

from collections.abc import Callable, Sequence

import torch
from torch import nn
from torchvision.models.resnet import BasicBlock

from loadtest.models.recipe import Recipe
from loadtest.models.weights import calibrate_batch_norm, randomize

CALIBRATION_IMAGES = 16


def _images(batch: int, side: int) -> torch.Tensor:
    """Blobs under noise. Noise alone would pool to nearly the same features for every image."""
    blobs = nn.functional.interpolate(torch.randn(batch, 3, 4, 4), size=side, mode="bilinear")
    return blobs + 0.5 * torch.randn(batch, 3, side, side)


def classifier(build: Callable[[], nn.Module], side: int, batches: Sequence[int]) -> Recipe:
    torch.manual_seed(4)
    module = build()
    randomize(module)
    calibrate_batch_norm(module, _images(CALIBRATION_IMAGES, side))
    return Recipe(
        module=module,
        dynamic_axes={"image": {0: "batch"}},
        output_names=("logits",),
        example={"image": _images(2, side)},
        cases={f"b{batch}": {"image": _images(batch, side)} for batch in batches},
        # In a block with a projected shortcut two convolutions read one value, and onnxscript 0.5.6
        # then gives both the same folded bias.
        optimize=not any(isinstance(layer, BasicBlock) for layer in module.modules()),
    )
