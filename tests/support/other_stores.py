"""Writes one run named `tiny` in the formats of other trackers, at any size and without their SDKs.

Each writer takes an empty folder and `{name: [(step, value, Unix time)]}`.
"""

import hashlib
import json
import sqlite3
import struct
import zipfile
from contextlib import closing
from datetime import UTC, datetime
from decimal import Decimal
from urllib.parse import quote

from trainlog_adapters.aim.tree import key_of
from trainlog_adapters.blocklog import write_records
from trainlog_adapters.protowire import FIXED64, delimited, integer, tag

START = 1_700_000_000
UUID = "6dae98b7-0000-4d76-891b-be67e2b3cdc4"
SWANLAB_RUN = "run-20231114_221320-0a1b2c3d"


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def iso(time, zone=UTC):
    return datetime.fromtimestamp(time, UTC).replace(tzinfo=zone).isoformat()


def in_order(metrics):
    """(name, step, value, time) as a training would log them."""
    return sorted(((name, *point) for name, points in metrics.items() for point in points), key=lambda each: each[3])


def database(path, **tables):
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as connection, connection:
        for name, (columns, rows) in tables.items():
            connection.execute(f"CREATE TABLE {name} ({columns})")
            connection.executemany(f"INSERT INTO {name} VALUES ({','.join('?' * len(columns.split(',')))})", rows)


def sacred(folder, metrics, info=None, **described):
    run = {"experiment": {"name": "demo", "dependencies": []}, "host": {}, "command": "main", "status": "COMPLETED"}
    run |= {"start_time": iso(START, None), "heartbeat": iso(START + 60, None), **described}
    write(folder / "tiny/run.json", json.dumps(run))
    write(folder / "tiny/config.json", '{"lr": 0.01}')
    write(folder / "tiny/cout.txt", "step 1 loss 0.5\nstep 2 loss 0.3\nstep 3 loss 0.2\n")
    if info:
        write(folder / "tiny/info.json", json.dumps(info))
    if metrics:
        stored = {
            name: {
                "steps": [step for step, _, _ in points],
                "timestamps": [iso(time, None) for _, _, time in points],
                "values": [value for _, value, _ in points],
            }
            for name, points in metrics.items()
        }
        write(folder / "tiny/metrics.json", json.dumps(stored, indent=2))


def dvclive(folder, metrics, layout="plots/metrics"):
    write(folder / "tiny" / ("dvclive/metrics.json" if layout == "plots/metrics" else "dvclive.json"), '{"step": 1}')
    for name, points in metrics.items():
        rows = "".join(f"{round(time * 1000)}\t{step}\t{value}\r\n" for step, value, time in points)
        write(folder / "tiny/dvclive" / layout / f"{name}.tsv", f"timestamp\tstep\t{name.split('/')[-1]}\r\n{rows}")


def swanlab_logs(folder, metrics, numbered=True):
    """0.3 to 0.5, or 0.2 if the metrics' folders are not numbered."""
    for number, (name, points) in enumerate(metrics.items()):
        logs = folder / SWANLAB_RUN / "logs" / (str(number) if numbered else quote(name, safe=""))
        write(logs / "_summary.json", "{}")
        for first in range(0, len(points), 1000):
            data = [
                {
                    "index": step if numbered else str(step),
                    "data": value,
                    "create_time": iso(time, UTC if numbered else None),
                }
                for step, value, time in points[first : first + 1000]
            ]
            content = lines(data) if numbered else json.dumps({"data": data})
            write(logs / f"{first + 1000}.{'log' if numbered else 'json'}", content)
    database(
        folder / "runs.swanlab",
        project=("id, name", [(1, "demo")]),
        experiment=(
            "id, project_id, run_id, name, description, status, create_time",
            [(1, 1, SWANLAB_RUN, "tiny", "", 1, iso(START)), (2, 1, "run-gone", "lost", "", 0, iso(START))],
        ),
        tag=(
            "experiment_id, name, folder",
            [(1, name, str(n) if numbered else None) for n, name in enumerate(metrics)],
        ),
    )


def swanlab_journal(folder, version, records):
    with write(folder / SWANLAB_RUN / "backup.swanlab", b"").open("wb") as stream:
        stream.write(b":SWL\xd6\xe1" + bytes([version]))
        write_records(stream, records)


def swanlab_json(folder, metrics, version=1):
    records = [("Header", {"create_time": iso(START)}), ("Experiment", {"name": "tiny", "description": None})]
    records += [
        (
            "Scalar",
            {"metric": {"index": step, "data": value, "create_time": iso(time)}, "key": name, "step": step, "epoch": 1},
        )
        for name, step, value, time in in_order(metrics)
    ]
    swanlab_journal(folder, version, (lines([{"model_type": kind, "data": data}]).encode() for kind, data in records))


def swanlab_protobuf(folder, metrics):
    def scalar(name, step, value, time):
        moment = delimited(4, integer(1, int(time)) + integer(2, round(time % 1 * 1e9)))
        number = delimited(5, tag(1, FIXED64) + struct.pack("<d", value))
        return delimited(2, integer(1, int(time))) + delimited(
            13, delimited(1, name) + integer(2, step) * bool(step) + moment + number
        )

    start = delimited(10, delimited(4, "tiny") + delimited(12, integer(1, START)))
    swanlab_journal(folder, 2, [start, *(scalar(*point) for point in in_order(metrics))])


def aim(folder, metrics, version=2, run="0123456789abcdef01234567", contexts=None):
    """`contexts` maps a name in `metrics` to the name and context under which it is stored."""
    import rocksdict

    def encoded(value):
        if isinstance(value, str):
            return b"\4" + value.encode()
        return b"\2" + struct.pack("<q", value) if isinstance(value, int) else b"\3" + struct.pack("<d", value)

    meta, seqs = {key_of("meta", "chunks", run, "end_time"): encoded(START + 60.0)}, {}
    for number, (shown, points) in enumerate(metrics.items()):
        name, context = (contexts or {}).get(shown, (shown, {}))
        number = number + 1 if context else 0
        meta[key_of("meta", "chunks", run, "contexts", number)] = b"\7"
        meta |= {key_of("meta", "chunks", run, "contexts", number, key): encoded(v) for key, v in context.items()}
        prefix = key_of("seqs", *["v2"] * (version == 2), "chunks", run, number, name)
        columns = {field: prefix + key_of(field) for field in ("epoch", "time", "val", "step")[: version + 2]}
        seqs |= dict.fromkeys(columns.values(), b"\6")
        for step, value, time in points:
            index = hashlib.blake2b(str(step).encode(), digest_size=8).digest() if version == 2 else step.to_bytes(8)
            for column, content in zip(
                columns.values(), (b"\0", encoded(float(time)), encoded(value), encoded(step)), strict=False
            ):
                seqs[column + b"\xfe" + index + b"\xfe"] = content
    for kind, items in (("meta", meta), ("seqs", seqs)):
        chunk = folder / ".aim" / kind / "chunks" / run
        chunk.mkdir(parents=True)
        rocks, batch = (
            rocksdict.Rdict(str(chunk), rocksdict.Options(raw_mode=True)),
            rocksdict.WriteBatch(raw_mode=True),
        )
        for key, value in items.items():
            batch.put(key, value)
        rocks.write(batch)
        rocks.close()
    write(folder / ".aim/VERSION", "1.3\n")
    columns = "id, hash, name, description, experiment_id, created_at, is_archived"
    database(folder / ".aim/run_metadata.sqlite", run=(columns, [(1, run, "tiny", None, None, iso(START, None), 0)]))


def neptune_operations(folder, operations, first_version=1):
    write(folder / "last_put_version", str(len(operations)))
    queued = ({"obj": each, "version": number} for number, each in enumerate(operations, first_version))
    write(folder / f"data-{first_version}.log", lines(queued))


def neptune_floats(name, step, value, time):
    return {"type": "LogFloats", "path": name.split("/"), "values": [{"value": value, "step": step, "ts": time}]}


def neptune_queue(folder, metrics, layout=f"run__{UUID}/exec-0-2023-11-14_22.13.20.000000"):
    name = {"type": "AssignString", "path": ["sys", "name"], "value": "tiny"}
    neptune_operations(
        folder / ".neptune/async" / layout, [name, *(neptune_floats(*each) for each in in_order(metrics))]
    )


def neptune_export(folder, metrics, others=(), run="DEMO-1", parts=2):
    """`others` are further rows: (path, type, step, value)."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    moment, numbers = pa.timestamp("ms", tz="UTC"), pa.list_(pa.float64())
    values = {"int": pa.int64(), "float": pa.float64(), "string": pa.string(), "bool": pa.bool_(), "datetime": moment}
    values |= {"string_set": pa.list_(pa.string()), "file": pa.struct([("path", pa.string())])}
    values["histogram"] = pa.struct([("type", pa.string()), ("edges", numbers), ("values", numbers)])
    schema = [(name, pa.string()) for name in ("project_id", "run_id", "attribute_path", "attribute_type")]
    schema += [("step", pa.decimal128(18, 6)), ("timestamp", moment), *((f"{k}_value", v) for k, v in values.items())]
    given = [(*row, START) for row in [("sys/name", "string", None, "tiny"), *others]]
    given += [(name, "float_series", *point) for name, points in metrics.items() for point in points]
    rows = [
        {
            "project_id": "team/demo",
            "run_id": run,
            "attribute_path": path,
            "attribute_type": kind,
            **({} if step is None else {"step": Decimal(str(step)), "timestamp": round(time * 1000)}),
            f"{kind.removesuffix('_series').replace('file_set', 'file')}_value": value,
        }
        for path, kind, step, value, time in given
    ]
    size = -(-len(rows) // parts)
    for part in range(parts):
        path = write(folder / f"data/team_demo-0123456789abcdef/{run}-0123456789abcdef_part_{part}.parquet", b"")
        pq.write_table(pa.Table.from_pylist(rows[part * size : (part + 1) * size], pa.schema(schema)), path)


def comet_zip(path, messages, **experiment):
    described = {"offline_id": "a" * 32, "start_time": START * 1000, "stop_time": START * 1000 + 60_000, **experiment}
    with zipfile.ZipFile(write(path, b""), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("experiment.json", json.dumps(described))
        archive.writestr("messages.json", lines({"type": kind, "payload": payload} for kind, payload in messages))


def comet_metric(name, step, value, time, epoch=None):
    metric = {"epoch": epoch, "metricName": name, "metricValue": value, "step": step}
    return {"local_timestamp": round(time * 1000), "metric": metric}


def comet(folder, metrics, old=False):
    named = {"key": "Name", "val" if old else "value": "tiny"}
    messages = [("ws_msg", {"log_other": named}) if old else ("log_other", named)]
    messages += [("ws_msg" if old else "metric_msg", comet_metric(*point)) for point in in_order(metrics)]
    comet_zip(folder / f"{'a' * 32}.zip", messages)


def clearml(folder, metrics, **task):
    session = f"offline-{'b' * 32}"
    write(folder / session / "task.json", json.dumps({"id": session, "name": "tiny", **task}))
    events = [
        {"timestamp": round(time * 1000), "type": "training_stats_scalar", "task": session, "iter": step}
        | {"metric": name.partition("/")[0], "variant": name.partition("/")[2] or name, "value": value, "method": "get"}
        for name, step, value, time in in_order(metrics)
    ]
    write(
        folder / session / "metrics.jsonl", lines(events[first : first + 100] for first in range(0, len(events), 100))
    )


def trackio(folder, metrics):
    """As before runs had ids."""
    calls = {}
    for name, step, value, time in in_order(metrics):
        calls.setdefault((iso(time), step), {})[name] = value
    rows = [(None, time, "tiny", step, json.dumps(values)) for (time, step), values in calls.items()]
    database(folder / "demo.db", metrics=("id INTEGER PRIMARY KEY, timestamp, run_name TEXT, step, metrics", rows))


def trackio_parquet(folder, metrics):
    """As for a static site."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    calls = {}
    for name, step, value, time in in_order(metrics):
        row = {"id": len(calls), "timestamp": iso(time), "run_name": "tiny", "step": step, **dict.fromkeys(metrics)}
        calls.setdefault((time, step), row)[name] = value
    pq.write_table(pa.Table.from_pylist(list(calls.values())), write(folder / "metrics.parquet", b""))


WRITERS = {
    "aim": aim,
    "aim, sequences of version 1": lambda *given: aim(*given, version=1),
    "clearml": clearml,
    "comet": comet,
    "comet, before 2022": lambda *given: comet(*given, old=True),
    "dvclive": dvclive,
    "dvclive, 2022": lambda *given: dvclive(*given, "scalars"),
    "dvclive, 2021": lambda *given: dvclive(*given, ""),
    "neptune, export": neptune_export,
    "neptune, queue": neptune_queue,
    "neptune, queue of 2021": lambda *given: neptune_queue(*given, f"{UUID}/exec-0-2021-04-23_12.38.54.066327"),
    "sacred": sacred,
    "swanlab, 0.2": lambda *given: swanlab_logs(*given, numbered=False),
    "swanlab, 0.4": swanlab_logs,
    "swanlab, 0.6.3": lambda *given: swanlab_json(*given, version=0),
    "swanlab, 0.6.8": swanlab_json,
    "swanlab, 0.10": swanlab_protobuf,
    "trackio": trackio,
    "trackio, Parquet": trackio_parquet,
}
"""By the name of the source, and the layout."""
