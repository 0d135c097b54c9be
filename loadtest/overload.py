"""Offers minilm ten times what it can serve, and reports how the server holds up.

Needs build/stator and the exported benchmark models. Starts its own server, on loopback.
"""

import argparse
import contextlib
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import tritonclient.grpc as triton
from tritonclient.utils import np_to_triton_dtype

from loadtest.model_folder import BENCHMARK_ROOT, ModelFolder, load_arrays
from loadtest.serving import Server, serve_stator

MODEL = "legacy"  # A lone model.onnx is named after its folder.
OVERLOAD = 10
LEAST_SHARE_OF_PEAK = 0.8
PEAK_CLIENTS = 16
PEAK_SECONDS = 8
PATIENCE_SECONDS = 120


class Target:
    def __init__(self, server: Server, request: Path) -> None:
        self.server = server
        self.client = triton.InferenceServerClient(server.address)
        self.inputs = []
        for name, array in load_arrays(request).items():
            tensor = triton.InferInput(name, array.shape, np_to_triton_dtype(array.dtype))
            self.inputs.append(tensor.set_data_from_numpy(array))

    def latency(self) -> float:
        started = time.monotonic()
        self.client.infer(MODEL, self.inputs, client_timeout=PATIENCE_SECONDS)
        return time.monotonic() - started

    def resident_megabytes(self) -> float:
        return self.server.resident_bytes() / 1e6


def peak_throughput(target: Target) -> float:
    started = time.monotonic()

    def keep_asking(_: int) -> int:
        count = 0
        while time.monotonic() < started + PEAK_SECONDS:
            target.latency()
            count += 1
        return count

    with ThreadPoolExecutor(PEAK_CLIENTS) as pool:
        answers = sum(pool.map(keep_asking, range(PEAK_CLIENTS)))
    return answers / (time.monotonic() - started)


def flood(target: Target, rate: float, seconds: float, timeout: float) -> Counter[str]:
    """Sends on a fixed schedule, whatever comes back. Counts what has ended by the end."""
    endings: list[str] = []

    def note(result: Any, error: Any) -> None:
        endings.append("OK" if error is None else error.status().removeprefix("StatusCode."))

    started = time.monotonic()
    sent = 0
    while (elapsed := time.monotonic() - started) < seconds:
        if sent < elapsed * rate:
            target.client.async_infer(MODEL, target.inputs, note, client_timeout=timeout)
            sent += 1
        else:
            time.sleep(0.005)
    return Counter(endings) + Counter(sent=sent)


def watch(target: Target, stop: threading.Event) -> tuple[float, float]:
    """The slowest answer to a readiness probe, and the most memory."""
    slowest = most = 0.0
    while not stop.wait(0.1):
        started = time.monotonic()
        if not target.client.is_server_ready(client_timeout=PATIENCE_SECONDS):
            raise RuntimeError("the server reported not ready")
        slowest = max(slowest, time.monotonic() - started)
        most = max(most, target.resident_megabytes())
    return slowest, most


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to the server.")
    parser.add_argument("--models", type=Path, default=BENCHMARK_ROOT)
    parser.add_argument("--case", default="b1x128")
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--timeout", type=float, default=1, help="of each request, in seconds")
    options, flags = parser.parse_known_args()
    folder = ModelFolder(options.models / "minilm")

    with serve_stator(folder.model(MODEL), *flags) as server:
        target = Target(server, folder.inputs(options.case))
        peak = peak_throughput(target)
        idle_latency, memory = target.latency(), target.resident_megabytes()
        stop = threading.Event()
        with ThreadPoolExecutor(1) as pool:
            watching = pool.submit(watch, target, stop)
            try:
                endings = flood(target, OVERLOAD * peak, options.seconds, options.timeout)
            finally:
                stop.set()
        ended = time.monotonic()
        while True:
            with contextlib.suppress(triton.InferenceServerException):
                target.latency()
                break
            if time.monotonic() > ended + PATIENCE_SECONDS:
                raise RuntimeError("the server did not recover")
            time.sleep(0.01)
        recovery = time.monotonic() - ended
        later_latency = target.latency()

    slowest_probe, most_memory = watching.result()
    offered, completed = endings.pop("sent") / options.seconds, endings["OK"] / options.seconds
    print(f"peak       {peak:.1f} requests/s from {PEAK_CLIENTS} clients")
    print(f"offered    {offered:.1f} requests/s for {options.seconds:g} s: {dict(endings)}")
    print(f"completed  {completed:.1f} requests/s, {completed / peak:.0%} of the peak")
    print(f"memory     {memory:.0f} MB before, at most {most_memory:.0f} MB during")
    print(f"readiness  answered within {slowest_probe * 1e3:.0f} ms")
    print(f"recovery   a new request was answered {recovery:.2f} s after the flood")
    print(f"latency    {idle_latency * 1e3:.0f} ms before, {later_latency * 1e3:.0f} ms after that")
    return 0 if completed >= LEAST_SHARE_OF_PEAK * peak else 1


if __name__ == "__main__":
    sys.exit(main())
