"""The BERT encoder of the transformers library."""

from collections.abc import Sequence

import torch
from torch import nn
from transformers import BertConfig, BertModel

from loadtest.models.recipe import Inputs, Recipe
from loadtest.models.weights import randomize

INPUT_NAMES = ("input_ids", "attention_mask", "token_type_ids")


class Encoder(nn.Module):
    """BertModel with positional arguments and one tensor as its result."""

    def __init__(self, config: BertConfig) -> None:
        super().__init__()
        self.bert = BertModel(config, add_pooling_layer=False)

    def forward(
        self, input_ids: torch.Tensor, attention_mask: torch.Tensor, token_type_ids: torch.Tensor
    ) -> torch.Tensor:
        return self.bert(input_ids, attention_mask, token_type_ids).last_hidden_state


def _inputs(vocabulary: int, lengths: Sequence[int]) -> Inputs:
    """One row for each length, padded on the right to the longest."""
    shape = (len(lengths), max(lengths))
    mask = (torch.arange(shape[1]) < torch.tensor(lengths).unsqueeze(1)).long()
    return {
        "input_ids": torch.randint(1, vocabulary, shape) * mask,
        "attention_mask": mask,
        "token_type_ids": torch.randint(0, 2, shape) * mask,
    }


def bert(config: BertConfig, row_lengths: Sequence[Sequence[int]]) -> Recipe:
    torch.manual_seed(3)
    module = Encoder(config)
    randomize(module, gain=1.0)
    return Recipe(
        module=module,
        dynamic_axes={name: {0: "batch", 1: "length"} for name in INPUT_NAMES},
        output_names=("last_hidden_state",),
        # Padded, because transformers drops a mask that hides nothing.
        example=_inputs(config.vocab_size, (7, 4)),
        cases={
            f"b{len(lengths)}x{max(lengths)}": _inputs(config.vocab_size, lengths)
            for lengths in row_lengths
        },
    )
