"""Three replicas behind a real HAProxy with deploy/haproxy.cfg, each restarted under load."""

import contextlib
import csv
import signal

from loadtest.stator_bench import STATOR
from tests.deploy.load import load
from tests.deploy.tools import daemon, free_addresses, get, replaced, tool
from tests.e2e.binary import TIMEOUT_SECONDS
from tests.e2e.paths import DEPLOY, DIGITS_MODEL
from tests.e2e.server import ANNOUNCEMENT, HTTP_ANNOUNCEMENT, wait_until

DRAIN_DELAY_SECONDS = 3  # What haproxy.cfg asks for.
PROTOCOLS = ("http", "grpc")


class Replica:
    """Has a loopback address of its own, so that no client takes its ports while it is down."""

    def __init__(self, number, stack):
        self.name = f"stator-{number}"
        self.host = f"127.0.0.1{number}"
        self.ports = dict.fromkeys(PROTOCOLS, 0)
        self._stack = stack
        self.start()

    def start(self):
        flags = [f"--{protocol}-port={port}" for protocol, port in self.ports.items()]
        flags += [f"--host={self.host}", "--metrics-port=0", "--workers=1"]
        flags += [f"--drain-delay-secs={DRAIN_DELAY_SECONDS}"]
        self._server = self._stack.enter_context(daemon(STATOR, "serve", DIGITS_MODEL, *flags))

        def announcement():
            self._server.assert_running()
            return ANNOUNCEMENT.search(self._server.log())

        grpc = wait_until(announcement, f"{self.name} to start")[1]
        http = HTTP_ANNOUNCEMENT.search(self._server.log())[1]
        self.ports = {"http": http.split(":")[1], "grpc": grpc.split(":")[1]}

    def stop(self):
        self._server.process.send_signal(signal.SIGTERM)
        assert self._server.process.wait(TIMEOUT_SECONDS) == 0, self._server.log()


class Proxy:
    def __init__(self, replicas, folder, stack):
        self.http_address, self.grpc_address, self._statistics = free_addresses(3)
        changes = {
            "bind :8000": f"bind {self.http_address}",
            "bind :8001": f"bind {self.grpc_address}",
            # A retry would hide a connection that was refused.
            "\ndefaults\n": "\nglobal\n  maxconn 100\ndefaults\n  retries 0\n",
        }
        for replica in replicas:
            changes[f"{replica.name}:8000"] = f"{replica.host}:{replica.ports['http']}"
            changes[f"{replica.name}:8001"] = f"{replica.host}:{replica.ports['grpc']}"
        text = replaced((DEPLOY / "haproxy.cfg").read_text(), changes)
        config = folder / "haproxy.cfg"
        config.write_text(f"{text}\nfrontend stats\n  bind {self._statistics}\n  stats uri /\n")
        self._daemon = stack.enter_context(daemon(tool("haproxy"), "-db", "-f", config))
        wait_until(self._rows, "HAProxy to start")

    def _rows(self):
        self._daemon.assert_running()
        return list(csv.DictReader(get(self._statistics, "/;csv")[1].splitlines()))

    def counts(self, replica, column):
        """One of HAProxy's counters, for each protocol."""
        rows = {row["# pxname"]: row for row in self._rows() if row["svname"] == replica.name}
        return [int(rows[protocol][column]) for protocol in PROTOCOLS]

    def wait_for_traffic(self, replica):
        before = self.counts(replica, "hrsp_2xx")

        def has_answered():
            now = self.counts(replica, "hrsp_2xx")
            return all(new >= old + 20 for new, old in zip(now, before, strict=True))

        wait_until(has_answered, f"{replica.name} to answer on both protocols")


def test_no_request_fails_while_each_replica_restarts(tmp_path):
    with contextlib.ExitStack() as stack:
        replicas = [Replica(number, stack) for number in (1, 2, 3)]
        proxy = Proxy(replicas, tmp_path, stack)
        with load(proxy.grpc_address, proxy.http_address) as answers:
            for replica in replicas:
                proxy.wait_for_traffic(replica)
                before = answers.copy()
                replica.stop()
                replica.start()
                proxy.wait_for_traffic(replica)
                assert len(answers - before) == 4, "each client was served meanwhile"
        for replica in replicas:
            assert proxy.counts(replica, "econ") == proxy.counts(replica, "eresp") == [0, 0]
    print(f"{answers.total()} requests, none failed")
