"""Full-size models. `./dev test --large` exports them first and installs the hub's client."""

import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tritonclient.grpc as triton

from loadtest.model_folder import BENCHMARK_ROOT, ModelFolder, load_arrays
from loadtest.peer import OnnxRuntime
from tests.e2e.binary import run_model
from tests.e2e.checks import assert_same_outputs
from tests.e2e.server import infer, serve

pytestmark = pytest.mark.large

HUB_MODEL = "Xenova/all-MiniLM-L6-v2"
CLIENTS = 16
REQUESTS_PER_CLIENT = 6

SENTENCES = (
    "Hello.",
    "The cat sleeps on the sofa.",
    "A kitten is napping on the couch.",
    "Interest rates rose again in March, which surprised nobody at the bank.",
    "How do I keep a sourdough starter alive while I am away for three weeks?",
    "Die Straßenbahn fährt heute wegen Bauarbeiten nur bis zum Hauptbahnhof.",
    "After the storm had passed, the ferry left the harbour two hours late, carrying forty "
    "passengers, a piano, and more crates of lemons than anyone on the island could use.",
)


@pytest.mark.parametrize("name", ["deep_wide", "mlp", "minilm", "resnet18", "mobilenet_v3_small"])
def test_benchmark_model_matches_pytorch(name, exporter):
    folder = ModelFolder(BENCHMARK_ROOT / name)
    assert folder.cases(), f"{folder.path} is not exported"
    for case in folder.cases():
        outputs = run_model(folder.model(exporter), load_arrays(folder.inputs(case)))
        assert_same_outputs(outputs, load_arrays(folder.expected(case)))


def download(file):
    # Imported here because the default environment, which also collects this file, lacks it.
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(HUB_MODEL, file))


@pytest.fixture(scope="module")
def tokenize():
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(download("tokenizer.json")))
    # To the longest of each batch, in place of the file's fixed length.
    tokenizer.enable_padding()

    def to_inputs(texts):
        rows = tokenizer.encode_batch(texts)
        return {
            "input_ids": np.array([row.ids for row in rows]),
            "attention_mask": np.array([row.attention_mask for row in rows]),
            "token_type_ids": np.array([row.type_ids for row in rows]),
        }

    return to_inputs


@pytest.fixture(scope="module")
def trained_minilm():
    return download("onnx/model.onnx")


@pytest.fixture(scope="module")
def server(trained_minilm, tmp_path_factory):
    link = tmp_path_factory.mktemp("hub") / "minilm.onnx"
    link.symlink_to(trained_minilm)
    with serve(link) as running:
        yield running


def test_trained_minilm_matches_onnx_runtime_for_concurrent_clients(
    server, trained_minilm, tokenize
):
    rng = random.Random(0)

    def random_batch():
        rows = rng.choice((1, 1, 2, 3, 8))
        return [" ".join(rng.sample(SENTENCES, rng.randint(1, 4))) for _ in range(rows)]

    def call(requests):
        with triton.InferenceServerClient(server.grpc_address) as client:
            return [infer(client, "minilm", inputs) for inputs in requests]

    work = [[tokenize(random_batch()) for _ in range(REQUESTS_PER_CLIENT)] for _ in range(CLIENTS)]
    assert len({inputs["input_ids"].shape for requests in work for inputs in requests}) > CLIENTS
    with ThreadPoolExecutor(CLIENTS) as pool:
        answers = list(pool.map(call, work))
    peer = OnnxRuntime(trained_minilm)
    for requests, responses in zip(work, answers, strict=True):
        for inputs, outputs in zip(requests, responses, strict=True):
            assert_same_outputs(outputs, peer.run(inputs), rtol=0, atol=1e-4)


def test_embeddings_put_paraphrases_together(server, tokenize):
    inputs = tokenize(SENTENCES[1:4])
    tokens = server.infer("minilm", inputs)["last_hidden_state"]
    pooled = (tokens * inputs["attention_mask"][..., None]).sum(axis=1)
    cat, kitten, rates = pooled / np.linalg.norm(pooled, axis=1, keepdims=True)
    assert cat @ kitten > 0.5 > cat @ rates
