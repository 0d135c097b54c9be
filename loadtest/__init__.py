"""Benchmark models, their export, and the comparison with ONNX Runtime."""
