apiVersion: v2
name: stator
description: An inference server for ONNX and PyTorch models
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
