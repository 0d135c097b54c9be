"""The commands' options and exit statuses."""

import json

import numpy as np
import pytest

from loadtest.model_folder import load_arrays, save_arrays
from tests.e2e.binary import inspect_model, stator
from tests.e2e.checks import assert_mentions
from tests.e2e.paths import FIXTURES

MLP = FIXTURES["mlp"]
MODEL = MLP.model("legacy")
RUN = ("run", MODEL, "--inputs", MLP.inputs("b6"))


def test_help_lists_the_commands():
    assert_mentions(stator("--help").stdout, "serve", "run", "bench", "inspect")


@pytest.mark.parametrize(
    "arguments",
    [
        (),
        ("frobnicate",),
        ("inspect",),
        ("inspect", MODEL, "--no-such-option"),
        ("run", MODEL),
        ("bench", MODEL, "--iterations", "many"),
        ("serve",),
        ("serve", MODEL, "--grpc-port", "65536"),
        ("serve", MODEL, "--load-model", "mlp"),
        ("serve", MODEL, "--model-control-mode", "sometimes"),
        ("serve", MODEL, "--repository-poll-secs", "0"),
        ("serve", MODEL, "--exit-timeout-secs", "nan"),
        ("serve", MODEL, "--exit-on-error=perhaps"),
    ],
    ids=lambda arguments: " ".join("MODEL" if word == MODEL else word for word in arguments),
)
def test_wrong_usage_exits_2(arguments):
    assert stator(*arguments, status=2).stderr


def test_expect_accepts_the_right_answer():
    stator(*RUN, "--expect", MLP.expected("b6"))


def test_no_fuse_gives_the_same_answer_in_more_steps():
    stator(*RUN, "--no-fuse", "--expect", MLP.expected("b6"))
    unfused = json.loads(stator("inspect", MODEL, "--no-fuse", "--json").stdout)
    assert len(unfused["steps"]) > len(inspect_model(MODEL)["steps"])


def test_expect_names_the_output_that_differs_and_honours_tolerances(tmp_path):
    expected = load_arrays(MLP.expected("b6"))
    expected["score"][4, 1] += 0.05
    wrong = tmp_path / "wrong.npz"
    save_arrays(wrong, expected)
    assert_mentions(stator(*RUN, "--expect", wrong, status=1).stderr, "score")
    stator(*RUN, "--expect", wrong, "--rtol", 0, "--atol", 0.04, status=1)
    stator(*RUN, "--expect", wrong, "--rtol", 0, "--atol", 0.06)


def test_expect_refuses_another_shape():
    assert_mentions(stator(*RUN, "--expect", MLP.expected("b1"), status=1).stderr, "score")


def test_expect_does_not_take_nan_for_a_match(tmp_path):
    save_arrays(tmp_path / "nan.npz", {"score": np.full((6, 3), np.nan, np.float32)})
    assert_mentions(stator(*RUN, "--expect", tmp_path / "nan.npz", status=1).stderr, "score")


def test_run_reads_compressed_archives(tmp_path):
    np.savez_compressed(tmp_path / "in.npz", **load_arrays(MLP.inputs("b6")))
    stator("run", MODEL, "--inputs", tmp_path / "in.npz", "--expect", MLP.expected("b6"))


def test_run_names_the_bad_input(tmp_path):
    save_arrays(tmp_path / "in.npz", {"features": np.zeros((2, 24), np.float32)})
    result = stator("run", MODEL, "--inputs", tmp_path / "in.npz", status=1)
    assert_mentions(result.stderr, "features", 23, 24)


def test_run_refuses_a_truncated_archive(tmp_path):
    (tmp_path / "cut.npz").write_bytes(MLP.inputs("b6").read_bytes()[:200])
    result = stator("run", MODEL, "--inputs", tmp_path / "cut.npz", status=1)
    assert_mentions(result.stderr, "cut.npz")


@pytest.mark.parametrize("cases", [(), ("b1",), ("b1", "b33", "b6")], ids=len)
def test_bench_reports_its_times(cases):
    inputs = ("--inputs", *map(MLP.inputs, cases)) if cases else ()
    report = json.loads(stator("bench", MODEL, *inputs, "--iterations", 50, "--json").stdout)
    for key in ("load_ms", "first_us", "mean_us", "p50_us", "p99_us"):
        assert report[key] > 0, key
    assert report["p50_us"] <= report["p99_us"]


def test_bench_profile_lists_the_steps():
    result = stator("bench", MODEL, "--inputs", MLP.inputs("b6"), "--iterations", 5, "--profile")
    assert_mentions(result.stdout, *(step["op"] for step in inspect_model(MODEL)["steps"]))
