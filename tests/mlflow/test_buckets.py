"""Experiments that keep their files in S3."""

import pytest

from tests.mlflow.runs import START, a_file, a_run, client_at, content_of, stored_and_read, write
from trainlog_export import read
from trainlog_export.errors import DestinationError
from trainlog_export.model import Media


@pytest.fixture
def s3(monkeypatch):
    servers, boto3 = pytest.importorskip("moto.server"), pytest.importorskip("boto3")
    server = servers.ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    monkeypatch.setenv("MLFLOW_S3_ENDPOINT_URL", endpoint)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "testing")
    yield boto3.client("s3", endpoint_url=endpoint, region_name="us-east-1")
    server.stop()


def test_files_go_to_the_bucket_and_come_back(s3, sqlite):
    s3.create_bucket(Bucket="team-artifacts")
    client_at(sqlite).create_experiment("p", "s3://team-artifacts/p")

    id = write(sqlite, "p", a_run(media=[Media("t", 1, START, "text")], artifacts=[a_file("d/a.txt", b"a")]))

    assert s3.get_object(Bucket="team-artifacts", Key=f"p/{id}/artifacts/d/a.txt")["Body"].read() == b"a"
    back = stored_and_read(sqlite, "p")[1]
    assert ([item.content for item in back.media], [content_of(file) for file in back.artifacts]) == (["text"], [b"a"])


def test_a_bucket_out_of_reach_matters_only_for_files(s3, sqlite):
    client = client_at(sqlite)
    client.create_run(client.create_experiment("p", "s3://no-such-bucket/p"))
    [live] = read(sqlite)
    assert (list(live.skipped.values()), "no-such-bucket" in live.left_behind[0]) == ([1], True)
    assert not live.shortfall

    write(sqlite, "p", a_run())
    assert stored_and_read(sqlite, "p")[1].points == 5
    with pytest.raises(DestinationError, match="s3://no-such-bucket"):
        write(sqlite, "p", a_run(artifacts=[a_file("a.txt", b"a")]))
