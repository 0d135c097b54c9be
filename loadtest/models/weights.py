"""Seeded weights under which every layer affects the output.

Default initialisation leaves biases at zero and normalisations at identity, and lets activations
fade with depth, so a wrong kernel could pass a comparison with an absolute tolerance.
"""

import torch
from torch import nn

# Keeps the variance of activations steady through a ReLU.
RELU_GAIN = 2**0.5
BatchNorm = nn.BatchNorm1d | nn.BatchNorm2d


def randomize(module: nn.Module, gain: float = RELU_GAIN) -> None:
    """Redraws all parameters from the global generator and switches to inference mode."""
    for layer in module.modules():
        if isinstance(layer, nn.Linear | nn.Conv1d | nn.Conv2d):
            fan_in = layer.weight[0].numel()
            nn.init.normal_(layer.weight, std=gain / fan_in**0.5)
        elif isinstance(layer, nn.LayerNorm | nn.GroupNorm | BatchNorm):
            nn.init.uniform_(layer.weight, 0.6, 1.2)
        elif isinstance(layer, nn.Embedding | nn.EmbeddingBag):
            nn.init.normal_(layer.weight, std=0.3)
        else:
            continue
        if getattr(layer, "bias", None) is not None:
            nn.init.normal_(layer.bias, std=0.1)
    module.eval()


def calibrate_batch_norm(module: nn.Module, *inputs: torch.Tensor) -> None:
    """Sets the running statistics to those that `inputs` produce, as training would."""
    for layer in module.modules():
        if isinstance(layer, BatchNorm):
            layer.momentum = 1.0
            layer.train()
    with torch.no_grad():
        module(*inputs)
    module.eval()
