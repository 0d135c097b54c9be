"""What a call costs the server, beside the real Triton."""

import contextlib
import json
import os
import re
import struct
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import onnx.parser
import tritonclient.grpc
from tritonclient.grpc import service_pb2

from loadtest.bench.findings import Findings, Target
from loadtest.bench.plan import Plan
from loadtest.bench.race import STATOR
from loadtest.serving import Server, confined, run_load, serve_stator
from loadtest.stator_bench import BUILD, PATIENCE_SECONDS, ProgramError, run
from loadtest.triton import add_zeros_model, serve_triton

TRITON = "Triton"
GRPCPP = "Stator on grpc++"
MODEL = "deep_wide"
MODEL_FILE = BUILD.parent / "deploy/models" / MODEL / "1/model.onnx"
INPUTS = {"ad_emb": (1, 1, 32), "user_emb": (1, 1, 32), "wide": (1, 50)}
CALLS_A_SECOND_OF_EFFORT = 20_000
LONE = "gRPC, 1 x 1"
BULK_BYTES = 100_000_000
ECHO = """<ir_version: 9, opset_import: ["" : 20]>
echo (float[n] x) => (float[n] y) { y = Identity(x) }"""


@dataclass(frozen=True)
class Round:
    cpu_us: float
    p99_us: float


class Client:
    """h2load or stator-load, on cores of its own."""

    def __init__(self, scratch: Path, cores: list[int], calls: int) -> None:
        self._scratch, self._cores, self._calls = scratch, cores, calls
        random = np.random.default_rng(0)
        arrays = {name: random.standard_normal(shape, np.float32) for name, shape in INPUTS.items()}
        np.savez(scratch / "request.npz", allow_pickle=False, **arrays)
        heads = [{"name": name, "datatype": "FP32", "shape": dims} for name, dims in INPUTS.items()]
        raw = [array.tobytes() for array in arrays.values()]
        request = service_pb2.ModelInferRequest(
            model_name=MODEL, inputs=heads, raw_input_contents=raw
        ).SerializeToString()
        (scratch / "request.grpc").write_bytes(struct.pack(">BI", 0, len(request)) + request)
        inputs = [head | {"data": arrays[str(head["name"])].ravel().tolist()} for head in heads]
        (scratch / "request.json").write_text(json.dumps({"inputs": inputs}))

    def grpc(self, connections: int, streams: int, server: Server) -> Round:
        url = f"http://{server.address}/inference.GRPCInferenceService/ModelInfer"
        headers = ("-H", "content-type: application/grpc", "-H", "te: trailers")
        return self._h2load(server, "request.grpc", "-c", connections, "-m", streams, *headers, url)

    def rest(self, connections: int, server: Server) -> Round:
        url = f"http://{server.http_address}/v2/models/{MODEL}/infer"
        return self._h2load(server, "request.json", "--h1", "-c", connections, url)

    def grpcpp(self, connections: int, streams: int, server: Server) -> Round:
        shape = ("--connections", connections, "--clients", connections * streams)
        work = ("--inputs", self._scratch / "request.npz", "--requests", self._calls)
        before = server.cpu_seconds()
        report = run_load(server, MODEL, *shape, *work, cores=self._cores)
        return Round(1e6 * (server.cpu_seconds() - before) / report["ok"], report["p99_us"])

    def _h2load(self, server: Server, body: str, *flags: object) -> Round:
        log = self._scratch / "latencies"
        log.unlink(missing_ok=True)
        command = ["h2load", "-n", self._calls, "-d", self._scratch / body, f"--log-file={log}"]
        before = server.cpu_seconds()
        printed = run(*confined([*command, *flags], self._cores))
        cpu = server.cpu_seconds() - before
        # A gRPC error has status 200 too, but no data.
        if f"{self._calls} succeeded" not in printed or re.search(r"\(0\) data", printed):
            raise ProgramError(f"not every call was answered: {printed}")
        return Round(1e6 * cpu / self._calls, float(np.percentile(np.loadtxt(log)[:, 2], 99)))


def echo_millis(server: Server) -> float:
    """Of one call that takes a large tensor there and back."""
    tensor = np.ones(BULK_BYTES // 4, np.float32)
    inputs = [tritonclient.grpc.InferInput("x", tensor.shape, "FP32").set_data_from_numpy(tensor)]
    with tritonclient.grpc.InferenceServerClient(server.address) as client:
        started = time.monotonic()
        client.infer("echo", inputs, client_timeout=PATIENCE_SECONDS)
        return 1e3 * (time.monotonic() - started)


def _add_bulk(plan: Plan, cores: list[int], findings: Findings) -> None:
    model = plan.scratch / "echo.onnx"
    onnx.save(onnx.parser.parse_model(ECHO), model)
    ours = partial(serve_stator, model, "--device=cpu", cores=cores)
    with ours() as default, ours("--grpc-transport=grpc++") as other:
        rounds = [(echo_millis(default), echo_millis(other)) for _ in range(plan.effort.rounds)]
    least = [min(times) for times in zip(*rounds, strict=True)]
    name = "100 MB there and back"
    findings.add_table(("", f"{STATOR} (ms)", f"{GRPCPP} (ms)"), [(name, *least)])
    findings.targets.append(
        Target(f"{name}: time over grpc++'s", least[0] / least[1], "at most", 1)
    )


def transport(plan: Plan) -> Findings:
    findings, rows = Findings("The transport"), []
    if plan.names and MODEL not in plan.names:
        return findings
    *others, last = sorted(os.sched_getaffinity(0))
    calls = int(CALLS_A_SECOND_OF_EFFORT * plan.effort.load_seconds)
    client = Client(plan.scratch, others or [last], calls)
    # Each with the least that Triton's CPU over ours should be.
    loads: dict[str, tuple[Callable[[Server], Round], float]] = {
        "gRPC, 4 x 16": (partial(client.grpc, 4, 16), 10),
        "gRPC, 64 x 1": (partial(client.grpc, 64, 1), 4),
        LONE: (partial(client.grpc, 1, 1), 5),
        "REST, 64 x 1": (partial(client.rest, 64), 5),
        "gRPC, 4 x 16, from grpc++": (partial(client.grpcpp, 4, 16), 2.5),
    }
    repository = plan.scratch / "zeros"
    add_zeros_model(repository, MODEL, INPUTS)
    with contextlib.ExitStack() as stack:
        ours = partial(serve_stator, MODEL_FILE, "--device=cpu", cores=[last])
        servers = {
            TRITON: stack.enter_context(
                serve_triton(repository, "--disable-auto-complete-config", cores=[last])
            ),
            STATOR: stack.enter_context(ours()),
            GRPCPP: stack.enter_context(ours("--grpc-transport=grpc++")),
        }
        for name, (load, least) in loads.items():
            rounds = [
                {who: load(server) for who, server in servers.items()}
                for _ in range(plan.effort.rounds)
            ]
            cpu = {who: min(each[who].cpu_us for each in rounds) for who in servers}
            p99 = {who: min(each[who].p99_us for each in rounds) for who in (TRITON, STATOR)}
            rows.append((name, *cpu.values(), *p99.values()))
            gain = cpu[TRITON] / cpu[STATOR]
            findings.targets.append(
                Target(f"{name}: Triton's CPU over Stator's", gain, "at least", least)
            )
            if name == LONE:
                lag = p99[STATOR] / p99[TRITON]
                findings.targets.append(Target(f"{name}: p99 over Triton's", lag, "at most", 1))
    header = (*(f"{who}, CPU (µs)" for who in servers), *(f"{who}, p99 (µs)" for who in p99))
    findings.add_table(("connections x calls", *header), rows)
    _add_bulk(plan, [last], findings)
    return findings
