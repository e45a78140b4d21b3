"""The records of version 2 of SwanLab's run file."""

from __future__ import annotations

from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from trainlog_export.checksums import file_of
from trainlog_export.model import Status

from ..stores.contents import by_ending, histogram, read_text
from .contents import Contents

# The fields that are read, by message: number, name and type, with * for a list.
_SCHEMA = {
    "Time": "1 seconds int64, 2 nanos int32",
    "Start": "1 project string, 2 workspace string, 4 name string, 5 description string, 6 tags *string, "
    "7 group string, 8 job_type string, 12 time Time",
    "Finish": "1 state int32, 2 error string, 3 time Time",
    "Number": "1 number double",
    "Scalar": "1 key string, 2 step int64, 4 time Time, 5 value Number",
    "File": "1 name string, 4 caption string, 5 payload bytes",
    "Files": "1 files *File",
    "Media": "1 key string, 2 step int64, 3 type int32, 4 time Time, 5 value Files",
    "Bins": "1 counts *uint64, 2 edges *double",
    "Histogram": "1 key string, 2 step int64, 4 time Time, 5 value Bins",
    "Log": "1 line string",
    "Save": "1 name string, 5 type int32",
    "Record": "10 start Start, 11 finish Finish, 12 column bytes, 13 scalar Scalar, 14 media Media, 16 log Log, "
    "20 save Save, 21 histogram Histogram",
}
_STATUSES: dict[int, Status] = {1: "finished", 2: "failed", 3: "killed"}
_TEXT, _SAVED_BY_THE_USER = 4, 0


@cache
def _record_class() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="swanlab.proto", syntax="proto3")
    for message_name, fields in _SCHEMA.items():
        message = file.message_type.add(name=message_name)
        for number, name, kind in map(str.split, fields.split(", ")):
            field = message.field.add(name=name, number=int(number))
            field.label = field.LABEL_REPEATED if kind.startswith("*") else field.LABEL_OPTIONAL
            if (kind := kind.lstrip("*")) in _SCHEMA:
                field.type, field.type_name = field.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = getattr(field, f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Record"))


def add_records(contents: Contents, file_name: str, records: list[bytes]) -> None:
    parse, points = _record_class().FromString, contents.points
    for encoded in records:
        try:
            record = parse(encoded)
            scalar = record.scalar
            if key := scalar.key:
                time = scalar.time
                points[key] += scalar.step, scalar.value.number, time.seconds + time.nanos / 1e9
            else:
                _add_other(contents, record)
        except (DecodeError, ValueError):
            contents.builder.damaged(file_name)
    contents.builder.add_rows(contents.take_points())


def _add_other(contents: Contents, record: Any) -> None:
    builder, run = contents.builder, contents.builder.run
    kind, data = next(((field.name, value) for field, value in record.ListFields()), ("", record))
    if kind == "log":
        contents.console.append(data.line + "\n")
    elif kind == "media":
        _add_media(contents, data)
    elif kind == "histogram":
        builder.media(contents.key(data.key), data.step, _seconds(data), histogram(data.value.edges, data.value.counts))
    elif kind == "start":
        run.name, run.project, run.notes = data.name or run.name, data.project or run.project, data.description
        run.owner, run.group, run.start = data.workspace, data.group, _seconds(data)
        builder.label(data.tags)
        builder.tag("job_type", data.job_type)
    elif kind == "finish":
        run.status, run.end, contents.has_ended = _STATUSES.get(data.state, "killed"), _seconds(data), True
        contents.console.append(data.error)
    elif kind == "save" and data.type == _SAVED_BY_THE_USER:
        contents.saved.append(data.name)
    elif not kind:
        builder.leave("records of other kinds", "records of a type that is not known")


def _add_media(contents: Contents, media: Any) -> None:
    logged: list[Any] = []
    for each in media.value.files:
        if file := file_of(each.name, each.payload) if each.payload else contents.media_files.get(each.name):
            logged.append(read_text(file) if media.type == _TEXT else by_ending(file, each.caption))
        else:
            contents.builder.missing(f"media of {media.key}")
    contents.builder.media(contents.key(media.key), media.step, _seconds(media), *logged)


def _seconds(message: Any) -> float:
    return float(message.time.seconds + message.time.nanos / 1e9)
