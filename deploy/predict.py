"""Asks a running server to read a handwritten 7: python deploy/predict.py [HOST:PORT]"""

import sys

import numpy as np
import tritonclient.grpc as triton

# The first image of held_out_digits.npz: ink from 0 to 16.
SEVEN = [
    [0, 0, 2, 13, 16, 9, 0, 0],
    [0, 0, 12, 12, 7, 16, 3, 0],
    [0, 1, 14, 3, 0, 16, 4, 0],
    [0, 0, 0, 4, 10, 16, 6, 0],
    [0, 0, 0, 13, 16, 16, 9, 0],
    [0, 0, 0, 5, 13, 1, 0, 0],
    [0, 0, 0, 11, 9, 0, 0, 0],
    [0, 0, 1, 16, 4, 0, 0, 0],
]

client = triton.InferenceServerClient(sys.argv[1] if len(sys.argv) > 1 else "127.0.0.1:8001")
pixels = triton.InferInput("pixels", [1, 64], "FP32")
pixels.set_data_from_numpy(np.array(SEVEN, dtype=np.float32).reshape(1, 64))
result = client.infer("digits", [pixels])
label = result.as_numpy("label")[0]
print(f"digit {label}, probability {result.as_numpy('probabilities')[0, label]:.3f}")
