"""Services that speak MLflow's API with rules of their own: a real server behind a proxy that adds those rules."""

import json
import uuid
from contextlib import contextmanager
from pathlib import Path

import mlflow
from mlflow.store.tracking.rest_store import RestStore
from mlflow.tracking._tracking_service.utils import _tracking_store_registry
from mlflow.tracking.request_header.registry import _request_header_provider_registry
from mlflow.utils.rest_utils import MlflowHostCreds

from tests.mlflow.runs import a_file, a_run, client_at, series
from tests.support.proxy import faulty_proxy
from trainlog_export import export, read

GITLAB = "/api/v4/projects/7/ml/mlflow"


def outcome(results):
    (result,) = results
    return result.action, result.error, result.differences


@contextmanager
def gitlab(server):
    """A tag that exists is ignored and none is deleted. A search takes one experiment and no filter."""

    def rewrite(path, body):
        fields = json.loads(body or "{}")
        if path.endswith("runs/log-batch"):
            held = client_at(server).get_run(fields["run_id"]).data.tags
            fields["tags"] = [tag for tag in fields.get("tags", ()) if tag["key"] not in held]
        elif path.endswith("runs/search"):
            fields |= {"filter": "", "experiment_ids": fields["experiment_ids"][:1]}
        return path.removeprefix(GITLAB), body and json.dumps(fields).encode()

    def refuse(method, path, body):
        return "404" if "delete-tag" in path or method == "PUT" else None

    with faulty_proxy(server, refuse, rewrite=rewrite) as proxy:
        yield proxy.url + GITLAB


def test_a_static_prefix_of_mlflow_2_holds_the_pages_and_not_the_api(server, project):
    def refuse(method, path, body):
        return "404" if path.startswith("/nowhere") else None

    def rewrite(path, body):
        is_page = not path.removeprefix("/team").startswith(("/api/", "/version"))
        return (path.removeprefix("/team") if is_page == path.startswith("/team") else "/nowhere"), body

    with faulty_proxy(server, refuse, rewrite=rewrite) as proxy:
        run = a_run(artifacts=[a_file("a.txt", b"a")])
        results = export(run, "mlflow", f"{proxy.url}/team", project=project, verify=True)
    assert outcome(results) == ("created", None, [])
    assert client_at(server).get_run(results[0].id).info.status == "FINISHED"


def test_on_gitlab_a_run_completes_grows_and_changes_though_no_tag_can(server, project):
    def run(steps, **tags):
        return a_run({"loss": series(range(steps))}, id="test:a", tags=tags, artifacts=[a_file("d/a.txt", b"a")])

    with gitlab(server) as url:
        first = export(run(3, phase="warm", once="x"), "mlflow", url, project=project, verify=True)
        assert outcome(first) == ("created", None, [])
        assert first[0].left_behind == ["file d/a.txt (the destination has no place for it)"]
        for action in ("extended", "unchanged"):
            assert outcome(export(run(5, phase="done"), "mlflow", url, project=project, verify=True)) == (
                action,
                None,
                [],
            )
        (back,) = (each for each in read(f"mlflow+{url}", runs="tiny") if each.project == project)
        assert outcome(export(run(5), "mlflow", url, project=f"{project} too")) == ("created", None, [])
    assert (back.tags["phase"], "once" in back.tags) == ("done", False)
    assert len(client_at(server).get_metric_history(first[0].id, "loss")) == 5


@contextmanager
def with_quotas(server, params, tags, tag_length=5000, key_length=250, root=""):
    sent = {"params": set(), "tags": set()}

    def refuse(method, path, body):
        fields = json.loads(body or "{}")
        if path.endswith("experiments/create"):
            return None if fields["name"].startswith(root) else "400"
        for kind, keys in sent.items():
            keys |= {each["key"] for each in fields.get(kind, ())}
        is_long = any(len(tag["key"]) > key_length or len(tag["value"]) > tag_length for tag in fields.get("tags", ()))
        return "400" if is_long or len(sent["params"]) > params or len(sent["tags"]) > tags else None

    with faulty_proxy(server, refuse) as proxy:
        yield proxy.url


def assert_all_arrives_within_quotas(server, dest, experiment, count, **options):
    client = client_at(server)
    client.create_experiment(experiment, str(Path("files").resolve()))
    params, tags = ({f"{kind}{number}": "1" for number in range(count)} for kind in "pt")
    run = a_run(id="test:a", params=params, tags={"k" * 200: "v" * 3000} | tags)
    for action in ("created", "unchanged"):
        results = export(run, "mlflow", dest, verify=True, **options)
        assert outcome(results) == (action, None, [])
    stored = client.get_run(results[0].id)
    for kind, given in (("params", params), ("tags", tags)):
        rest = json.loads(
            Path(mlflow.artifacts.download_artifacts(f"{stored.info.artifact_uri}/more-{kind}.json")).read_text()
        )
        assert (getattr(stored.data, kind) | rest).items() >= given.items()
        assert any(f"{kind[0]}{count - 1}" in line for line in results[0].left_behind)


def test_databricks_gets_absolute_names_and_no_more_than_it_takes(server, monkeypatch):
    name = uuid.uuid4().hex
    with with_quotas(server, 1600, 1600, root="/") as url:
        for variable, value in {
            "DATABRICKS_HOST": url,
            "DATABRICKS_TOKEN": "t",
            "MLFLOW_ENABLE_DB_SDK": "false",
        }.items():
            monkeypatch.setenv(variable, value)
        assert outcome(export(a_run(), "mlflow", "databricks", project=f"new {name}")) == ("created", None, [])
        assert client_at(server).get_experiment_by_name(f"/Shared/new {name}")
        assert_all_arrives_within_quotas(server, "databricks", f"/Shared/{name}", 1601, project=name)


def test_azure_gets_no_more_and_nothing_longer_than_it_takes(server, project, monkeypatch):
    with with_quotas(server, 200, 50, tag_length=1000, key_length=100) as url:
        plugin = lambda store_uri, artifact_uri: RestStore(lambda: MlflowHostCreds(url))  # noqa: E731
        monkeypatch.setitem(_tracking_store_registry._registry, "azureml", plugin)
        assert_all_arrives_within_quotas(server, "azureml://127.0.0.1/workspace", project, 201, project=project)


class Headers:
    calls = 0

    def in_context(self):
        return True

    def request_headers(self):
        self.calls += 1
        return {"X-Token": str(self.calls)}


def test_a_header_plugin_is_asked_for_each_request(server, project, monkeypatch, tmp_path):
    (installed := tmp_path / "plugin-1.dist-info").mkdir()
    (installed / "METADATA").write_text("Name: plugin\nVersion: 1\n")
    (installed / "entry_points.txt").write_text(f"[mlflow.request_header_provider]\nplugin = {__name__}:Headers\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(_request_header_provider_registry, "_registry", [])
    _request_header_provider_registry.register_entrypoints()
    tokens = []
    with faulty_proxy(server, lambda *request: tokens.append(proxy.last_headers["X-Token"])) as proxy:
        assert outcome(export(a_run(), "mlflow", proxy.url, project=project)) == ("created", None, [])
    assert sorted(map(int, tokens)) == list(range(1, len(tokens) + 1))
