"""Clients that ask `digits` without pause and without retries, and check every answer."""

import collections
import contextlib
import http.client
import json
import threading
import time

import tritonclient.grpc as triton

from tests.e2e.binary import TIMEOUT_SECONDS
from tests.e2e.clients import json_request
from tests.e2e.samples import held_out_digits
from tests.e2e.server import infer

INPUTS, LABELS = held_out_digits(3)
LONGEST_SECONDS = 5 * TIMEOUT_SECONDS


@contextlib.contextmanager
def grpc_client(address):
    with triton.InferenceServerClient(address, channel_args=[("grpc.enable_retries", 0)]) as client:
        yield lambda: infer(client, "digits", INPUTS)["label"].tolist()


@contextlib.contextmanager
def http_client(address):
    body = json.dumps(json_request(INPUTS))

    def ask():
        connection.request("POST", "/v2/models/digits/infer", body)
        response = connection.getresponse()
        reply = response.read()
        assert response.status == http.HTTPStatus.OK, reply
        return next(o["data"] for o in json.loads(reply)["outputs"] if o["name"] == "label")

    connection = http.client.HTTPConnection(address, timeout=TIMEOUT_SECONDS)
    with contextlib.closing(connection):
        yield ask


@contextlib.contextmanager
def load(grpc_address, http_address, clients=2):
    """Yields the count of answers to each client. No request may fail meanwhile."""
    answers, failures, stop = collections.Counter(), [], threading.Event()
    deadline = time.monotonic() + LONGEST_SECONDS

    def work(name, connect, address):
        try:
            with connect(address) as ask:
                while not stop.is_set():
                    assert time.monotonic() < deadline, "the test is taking too long"
                    assert ask() == LABELS.tolist()
                    answers[name] += 1
        except Exception as error:
            failures.append(f"{name}: {error!r}: {error}")

    threads = [
        threading.Thread(target=work, args=(f"{connect.__name__} {index}", connect, address))
        for connect, address in ((grpc_client, grpc_address), (http_client, http_address))
        for index in range(clients)
    ]
    for thread in threads:
        thread.start()
    try:
        yield answers
    finally:
        stop.set()
        for thread in threads:
            thread.join()
        assert not failures, failures
