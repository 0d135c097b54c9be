"""Rewrites the example models: ./dev python --large -m deploy.generate_models

`digits` learns from scikit-learn's copy of "Optical Recognition of Handwritten Digits", made by
E. Alpaydin and C. Kaynak and published in the UCI Machine Learning Repository.
held_out_digits.npz is the fifth of that data which the model never sees.
"""

from pathlib import Path

import numpy as np
import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import nn

from loadtest.models.deep_wide import deep_wide
from loadtest.models.mlp import relu_stack
from loadtest.models.recipe import Recipe
from loadtest.onnx_export import export_onnx

DEPLOY = Path(__file__).parent
MAX_INK = 16.0
TRAINING_STEPS = 1500
# In the pixels' own units. Fresh noise at each step stands in for more handwriting.
TRAINING_NOISE = 2.5


class DigitClassifier(nn.Module):
    """Takes 8 x 8 images as rows of 64 pixels from 0 to 16."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = relu_stack((64, 96, 48, 10))

    def logits(self, pixels: torch.Tensor) -> torch.Tensor:
        return self.layers(pixels / MAX_INK)

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        probabilities = torch.softmax(self.logits(pixels), dim=1)
        return probabilities.argmax(dim=1), probabilities


def train(pixels: torch.Tensor, labels: torch.Tensor) -> DigitClassifier:
    torch.manual_seed(0)
    model = DigitClassifier()
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    for _ in range(TRAINING_STEPS):
        optimizer.zero_grad()
        noisy = pixels + TRAINING_NOISE * torch.randn_like(pixels)
        nn.functional.cross_entropy(model.logits(noisy), labels).backward()
        optimizer.step()
    model.eval()
    return model


def digits() -> Recipe:
    pixels, labels = load_digits(return_X_y=True)
    train_pixels, test_pixels, train_labels, test_labels = train_test_split(
        pixels.astype(np.float32), labels, test_size=0.2, stratify=labels, random_state=0
    )
    np.savez_compressed(DEPLOY / "held_out_digits.npz", pixels=test_pixels, label=test_labels)
    held_out = {"pixels": torch.from_numpy(test_pixels)}
    recipe = Recipe(
        module=train(torch.from_numpy(train_pixels), torch.from_numpy(train_labels)),
        dynamic_axes={"pixels": {0: "batch"}},
        output_names=("label", "probabilities"),
        example=held_out,
        cases={},
    )
    correct = int((recipe.run_eagerly(held_out)["label"].numpy() == test_labels).sum())
    print(f"digits: {correct} of {len(test_labels)} held-out images are classified correctly")
    return recipe


def main() -> None:
    for name, recipe in (("deep_wide", deep_wide(batches=())), ("digits", digits())):
        # The legacy exporter keeps the weights inside the one file.
        export_onnx(recipe, "legacy", DEPLOY / "models" / name / "1" / "model.onnx")


if __name__ == "__main__":
    main()
