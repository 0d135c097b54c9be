"""The dashboard, the alerts and the autoscaler's query, against a real Prometheus."""

import json
import math
import re
import time
from pathlib import Path
from urllib.parse import urlencode

import numpy as np
import pytest
import yaml
from tritonclient.utils import InferenceServerException

from tests.deploy.load import INPUTS, load
from tests.deploy.tools import daemon, free_addresses, get, replaced, run, tool
from tests.e2e.paths import DEPLOY, EXAMPLE_REPOSITORY
from tests.e2e.server import serve, wait_until

MONITORING = DEPLOY / "monitoring"
DASHBOARD = json.loads((MONITORING / "dashboard.json").read_text())
PANELS = {panel["title"]: panel for panel in DASHBOARD["panels"]}
ALERTS = yaml.safe_load((MONITORING / "alerts.yaml").read_text())["groups"][0]["rules"]
ALERT_TESTS = Path(__file__).with_name("alert_cases.yaml")
VARIABLES = {"$__rate_interval": "10m", "$job": "stator", "$instance": ".*", "$model": "digits"}


class Prometheus:
    def __init__(self, address):
        self.address = address
        # Queries are about this moment; None is now.
        self.time = None

    def api(self, path, **parameters):
        status, text = get(self.address, f"/api/v1/{path}?{urlencode(parameters)}")
        assert status == 200, text
        return json.loads(text)["data"]

    def query(self, expression):
        """The labels and the value of each series."""
        for name, value in VARIABLES.items():
            expression = expression.replace(name, value)
        result = self.api("query", query=expression, time=self.time or time.time())["result"]
        return [(series["metric"], float(series["value"][1])) for series in result]

    def total(self, expression):
        return sum(value for _, value in self.query(expression))

    def panel(self, title, label):
        series = self.query(PANELS[title]["targets"][0]["expr"])
        return {labels[label]: value for labels, value in series}


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    """Has scraped a server before, during and after a load with one bad request."""
    folder = tmp_path_factory.mktemp("prometheus")
    prometheus = Prometheus(*free_addresses(1))
    with serve("--model-repository", EXAMPLE_REPOSITORY) as server:
        # The labels are those that the Prometheus Operator would add.
        target = f'["{server.metrics_address}"]\n        labels: {{namespace: ml, pod: stator-0}}'
        changes = {
            '["stator:8002"]': target,
            "scrape_interval: 5s": "scrape_interval: 500ms",
            "evaluation_interval: 15s": "evaluation_interval: 500ms",
            "alerts.yaml": json.dumps(str(MONITORING / "alerts.yaml")),
        }
        config = folder / "prometheus.yaml"
        config.write_text(replaced((MONITORING / "prometheus.yaml").read_text(), changes))
        flags = f"--config.file={config}", f"--web.listen-address={prometheus.address}"
        with daemon(tool("prometheus"), *flags, f"--storage.tsdb.path={folder}/data") as running:

            def is_ready():
                running.assert_running()
                return get(prometheus.address, "/-/ready")[0] == 200

            ok = 'stator_requests_total{model="digits",outcome="ok"}'
            wait_until(is_ready, "Prometheus to start")
            wait_until(lambda: prometheus.query(ok), "a first scrape")
            with load(server.grpc_address, server.http_address) as answers:
                with pytest.raises(InferenceServerException):
                    server.infer("digits", {"pixels": np.zeros((1, 63), np.float32)})
                wait_until(lambda: prometheus.total(ok) >= 500, "the load to show")
            prometheus.answers = answers.total()
            # The moment of a whole scrape: on a busy machine the next one may time out.
            moment = f"timestamp({ok}) and {ok} == {prometheus.answers}"
            prometheus.time = wait_until(lambda: prometheus.total(moment), "all to show") + 0.001
            yield prometheus


@pytest.mark.parametrize("title", PANELS)
def test_panel_has_data(prometheus, title):
    for target in PANELS[title]["targets"]:
        series = prometheus.query(target["expr"])
        assert series, target["expr"]
        for labels, value in series:
            assert 0 <= value < math.inf, (labels, value)
            assert set(re.findall(r"{{(\w+)}}", target["legendFormat"])) <= labels.keys()
        # The queue may well be empty at a scrape.
        assert title == "Queue depth" or any(value > 0 for _, value in series)


def test_panels_agree_with_what_was_sent(prometheus):
    errors = prometheus.panel("Errors", "outcome")
    assert {outcome for outcome, share in errors.items() if share} == {"invalid"}
    assert errors["invalid"] == pytest.approx(1 / (prometheus.answers + 1))
    phases = prometheus.panel("Mean latency by phase", "phase")
    assert phases.keys() == {"queue", "bind", "compute", "output"}
    rows = len(INPUTS["pixels"])
    assert 0.99 * rows <= prometheus.panel("Batch size", "model")["digits"] <= 4 * rows


def test_dashboard_variables_have_values(prometheus):
    found = {}
    for variable in DASHBOARD["templating"]["list"]:
        if variable["type"] == "query":
            selector, label = re.fullmatch(
                r"label_values\((.*), (\w+)\)", variable["query"]
            ).groups()
            found[variable["name"]] = {labels[label] for labels, _ in prometheus.query(selector)}
    assert len(found.pop("instance")) == 1
    assert found == {"job": {"stator"}, "model": {"deep_wide", "digits"}}


def test_alerts_read_series_that_exist(prometheus):
    """promtool's cases make up their series, so they cannot show this."""
    for alert in ALERTS:
        selectors = re.findall(r"\b(?:up|stator_\w+|process_\w+)(?:{.*?})?", alert["expr"])
        assert selectors, alert
        for selector in selectors:
            assert prometheus.query(selector), selector


def test_no_alert_fires_for_a_healthy_server(prometheus):
    rules = prometheus.api("rules")["groups"][0]["rules"]
    assert {rule["name"]: rule["health"] for rule in rules} == {a["alert"]: "ok" for a in ALERTS}
    assert [rule["name"] for rule in rules if rule["state"] == "firing"] == []


@pytest.mark.parametrize("model", ["digits", "deep_wide"])
def test_autoscaler_query_is_the_mean_queue_time(prometheus, model):
    values = yaml.safe_load((DEPLOY / "kubernetes/prometheus-adapter.yaml").read_text())
    [rule] = values["rules"]["custom"]
    assert prometheus.query(rule["seriesQuery"])
    changes = {"<<.GroupBy>>": "pod", "<<.LabelMatchers>>": f'namespace="ml",model="{model}"'}
    changes["[1m]"] = "[10m]"  # All of the load, however long it took.
    [(labels, seconds)] = prometheus.query(replaced(rule["metricsQuery"], changes))
    assert labels == {"pod": "stator-0"}
    if model == "deep_wide":
        assert seconds == 0, "an idle pod must not give NaN"
    else:
        waited = prometheus.total("nv_inference_queue_duration_us") / 1e6
        assert seconds == pytest.approx(waited / prometheus.answers, rel=0.01)


def test_alert_rules():
    run("promtool", "check", "config", MONITORING / "prometheus.yaml")
    run("promtool", "test", "rules", ALERT_TESTS)
    cases = [
        c for t in yaml.safe_load(ALERT_TESTS.read_text())["tests"] for c in t["alert_rule_test"]
    ]
    names = {alert["alert"] for alert in ALERTS}
    assert {case["alertname"] for case in cases if case.get("exp_alerts")} == names
    assert {case["alertname"] for case in cases if not case.get("exp_alerts")} == names


def test_compose_mounts_what_its_services_read():
    text = run("docker-compose", "-f", DEPLOY / "compose.yaml", "config", "--format", "json")
    services = json.loads(text)["services"]
    mounts = {v["target"]: Path(v["source"]) for s in services.values() for v in s["volumes"]}
    assert all(source.exists() for source in mounts.values())
    assert {p["host_ip"] for s in services.values() for p in s["ports"]} == {"127.0.0.1"}

    def read(target):
        return yaml.safe_load(mounts[target].read_text())

    def is_a_service(address):
        name, port = address.split(":")
        return int(port) in [p["target"] for p in services[name]["ports"]]

    config = read("/etc/prometheus/prometheus.yml")
    assert all(f"/etc/prometheus/{file}" in mounts for file in config["rule_files"])
    assert is_a_service(config["scrape_configs"][0]["static_configs"][0]["targets"][0])
    [source] = read("/etc/grafana/provisioning/datasources/stator.yaml")["datasources"]
    assert is_a_service(source["url"].removeprefix("http://"))
    [provider] = read("/etc/grafana/provisioning/dashboards/stator.yaml")["providers"]
    home = services["grafana"]["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]
    assert Path(home).parent == Path(provider["options"]["path"])
    assert read(home) == DASHBOARD
