"""ONNX Runtime, as the peer in benchmarks and the oracle in tests."""

import statistics
import timeit
from functools import partial
from pathlib import Path

import onnxruntime

from loadtest.model_folder import Arrays

ERRORS_ONLY = 3


class OnnxRuntime:
    """A model on one CPU thread, with all of ONNX Runtime's graph optimisations."""

    def __init__(self, model: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.inter_op_num_threads = 1
        options.log_severity_level = ERRORS_ONLY
        self.session = onnxruntime.InferenceSession(
            model, options, providers=["CPUExecutionProvider"]
        )
        self.output_names: list[str] = [output.name for output in self.session.get_outputs()]

    def run(self, inputs: Arrays) -> Arrays:
        outputs = self.session.run(self.output_names, inputs)
        return dict(zip(self.output_names, outputs, strict=True))

    def median_microseconds(self, inputs: Arrays, iterations: int) -> float:
        # Bound once, so that converting arrays to and from Python is not counted against the peer.
        binding = self.session.io_binding()
        for name, array in inputs.items():
            binding.bind_cpu_input(name, array)
        for name in self.output_names:
            binding.bind_output(name)
        run = partial(self.session.run_with_iobinding, binding)
        run()
        return statistics.median(timeit.repeat(run, number=1, repeat=iterations)) * 1e6
