"""ONNX Runtime, as the oracle for exports and tests."""

from pathlib import Path

import onnxruntime

from loadtest.model_folder import Arrays

ERRORS_ONLY = 3


class OnnxRuntime:
    """A model on one CPU thread, by default with all of ONNX Runtime's graph optimisations."""

    def __init__(self, model: Path, optimize: bool = True) -> None:
        options = onnxruntime.SessionOptions()
        if not optimize:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads = 1
        options.inter_op_num_threads = 1
        options.log_severity_level = ERRORS_ONLY
        self.session = onnxruntime.InferenceSession(
            model,
            options,
            providers=["CPUExecutionProvider"],
            # It fails to load FP16 layer norms. No model here has the RMS norm that it is for.
            disabled_optimizers=["SimplifiedLayerNormFusion"],
        )
        self.output_names: list[str] = [output.name for output in self.session.get_outputs()]

    def run(self, inputs: Arrays) -> Arrays:
        outputs = self.session.run(self.output_names, inputs)
        return dict(zip(self.output_names, outputs, strict=True))
