"""What an exporter needs to know about a model."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import torch

from loadtest.model_folder import ATOL

Inputs = dict[str, torch.Tensor]


@dataclass(frozen=True)
class Recipe:
    """An eager model with its tensor names and sample requests."""

    module: torch.nn.Module
    # Input name -> axis -> dimension name, in the order of `forward`'s arguments.
    dynamic_axes: Mapping[str, Mapping[int, str]]
    output_names: tuple[str, ...]
    # What the exporters trace. No dynamic size may be 0 or 1: torch.export would fix it.
    example: Inputs
    cases: Mapping[str, Inputs]
    # More requests like a case, each with ragged sizes of its own, for benchmarks to cycle through.
    variants: Mapping[str, Sequence[Inputs]] = field(default_factory=dict)
    # Whether the default exporter may run its own graph optimiser.
    optimize: bool = True
    # What the default exporter gets in place of `module`, if it cannot take that.
    dynamo_module: torch.nn.Module | None = None
    # The names of dimensions that the default exporter can only fix at the example's size.
    dynamo_fixes: tuple[str, ...] = ()
    # Larger only for a model whose own rounding in FP32 is beyond the usual.
    atol: float = ATOL
    # Whether the expected answers are computed in FP64, so that they add no rounding of their own.
    # For a model whose inputs and outputs are all FP32.
    expects_fp64: bool = False

    def run_eagerly(self, inputs: Inputs) -> dict[str, torch.Tensor]:
        module, arguments = self.module, [inputs[name] for name in self.dynamic_axes]
        if self.expects_fp64:
            module, arguments = copy.deepcopy(module).double(), [a.double() for a in arguments]
        with torch.no_grad():
            result = module(*arguments)
        outputs = result if isinstance(result, tuple) else (result,)
        if self.expects_fp64:
            outputs = tuple(output.float() for output in outputs)
        return dict(zip(self.output_names, outputs, strict=True))
