"""The options of one call, checked. The command line and the Python API share their names."""

import os
import re
from annotationlib import Format, get_annotations
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, tzinfo
from functools import cached_property
from typing import Any, TypedDict, get_args

from .errors import UsageError
from .model import Status
from .secrets import without_secrets
from .sink import Target
from .source import Reading

# The user's choices, which are stored with a run and stay until others are given.
DESCRIBING = ("name", "tags", "params", "owner", "group", "notes", "status")
"""These change in place. All the others change stored points, and so need `--replace`."""
DATING = ("start_time", "end_time")
SHAPING = ("include", "exclude", "rename", "keep_names", "last_per_step")
READING = ("format", "split", "join", "step_key", "epoch_key", "time_key", "pattern", "timezone", "encoding")
CHOICES = (*DESCRIBING, *DATING, *SHAPING, *READING, "attach")

_LATEST_TIME = 10**10


class RunOptions(TypedDict, total=False):
    """The options that choose and shape runs, as `read` and `export` take them. docs/reference.md explains each."""

    runs: str | Sequence[str] | None
    since: str | float | datetime | None
    include: str | Sequence[str] | None
    exclude: str | Sequence[str] | None
    last_per_step: bool
    artifacts: bool
    name: str | None
    tags: Mapping[str, object] | None
    params: Mapping[str, Any] | None
    owner: str | None
    group: str | None
    notes: str | None
    status: Status | None
    rename: Mapping[str, str] | None
    keep_names: bool
    start_time: str | float | datetime | None
    end_time: str | float | datetime | None
    timezone: str | tzinfo | None
    format: str | None
    split: bool | None
    join: bool | None
    step_key: str | None
    epoch_key: str | None
    time_key: str | None
    pattern: str | Sequence[str] | None
    encoding: str | None
    attach: str | Sequence[str] | None
    skip: str | Sequence[str] | None
    layout: str | None
    rules: str | os.PathLike[str] | Sequence[Mapping[str, Any]] | None


class ExportOptions(RunOptions, total=False):
    project: str | None
    entity: str | None
    offline: bool
    dry_run: bool
    verify: bool
    replace: bool
    follow: bool
    undo: bool
    unset: str | Sequence[str] | None
    write_rules: str | os.PathLike[str] | None
    jobs: int | None
    report: str | os.PathLike[str] | None


@dataclass(frozen=True)
class Options:
    """Flags and the API's keywords. `rules.applied` gives those of one run."""

    to: str | None = None
    dest: str | None = None
    project: str | None = None
    entity: str | None = None
    offline: bool = False

    name: str | None = None
    tags: Mapping[str, str] = field(default_factory=dict)
    params: Mapping[str, Any] = field(default_factory=dict)
    owner: str | None = None
    group: str | None = None
    notes: str | None = None
    status: Status | None = None
    start_time: float | None = None
    end_time: float | None = None
    include: Sequence[str] = field(default_factory=list)
    exclude: Sequence[str] = field(default_factory=list)
    rename: Mapping[str, str] = field(default_factory=dict)
    keep_names: bool = False
    last_per_step: bool = False
    artifacts: bool = True

    format: str | None = None
    split: bool | None = None
    join: bool | None = None
    step_key: str | None = None
    epoch_key: str | None = None
    time_key: str | None = None
    pattern: Sequence[str] = field(default_factory=list)
    timezone: str | None = None
    encoding: str | None = None
    runs: Sequence[str] = field(default_factory=list)
    since: float | None = None
    attach: Sequence[str] = field(default_factory=list)
    unset: Sequence[str] = field(default_factory=list)
    skip: Sequence[str] = field(default_factory=list)
    layout: str | None = None
    rules: Any = None
    join_group: int | None = None
    """The entry of the rules that set `join`. Each makes one run of its own."""

    dry_run: bool = False
    verify: bool = False
    replace: bool = False
    follow: bool = False
    undo: bool = False
    write_rules: str | None = None
    jobs: int | None = None
    report: str | None = None

    @classmethod
    def parse(cls, **given: Any) -> Options:
        """Take options as a user writes them: times as text, one glob without a list, a path as `dest`."""
        given = {name: value for name, value in given.items() if value is not None}
        if unknown := given.keys() - (_ANNOTATIONS.keys() - {"join_group"}):
            raise UsageError(f"no such option: {', '.join(sorted(unknown))}")
        if isinstance(given.get("timezone"), tzinfo):
            given["timezone"] = str(given["timezone"])
        zone = _zone(given.get("timezone"))
        given |= {"dry_run": True} if "write_rules" in given else {}
        options = cls(**{name: _parsed(name, value, zone) for name, value in given.items()})
        options._check()
        return options

    def _check(self) -> None:
        slips = {
            "--end-time must be after --start-time": self.start_time and self.end_time
            and self.end_time <= self.start_time,
            "--follow writes as logs grow, so it cannot go with --dry-run": self.follow and self.dry_run,
            "--undo needs --to, and goes with neither --replace, --follow nor --verify": self.undo
            and (self.replace or self.follow or self.verify or not self.to),
            f"--unset takes tags.KEY, or one of {', '.join(CHOICES)}": not all(
                name.partition(".")[0] in CHOICES for name in self.unset
            ),
            "--attach takes a glob inside the run's folder, such as '*.png'": any(
                not glob or os.path.isabs(glob) or ".." in glob.split("/") for glob in self.attach
            ),
            "--verify needs --to, to know where the runs are": self.verify and not self.to,
            "--jobs must be 1 or more": self.jobs is not None and self.jobs < 1,
            "--rename needs a new name of its own for each metric": len(set(filter(None, self.rename.values())))
            < len(self.rename),
            f"--status must be one of {', '.join(get_args(Status))}": self.status not in (None, *get_args(Status)),
        }  # fmt: skip
        for message in (message for message, is_slip in slips.items() if is_slip):
            raise UsageError(message)
        try:
            "".encode(self.encoding or "utf-8")  # also refuses a codec that gives no text, such as zip
            if not all(re.compile(pattern).groupindex for pattern in self.pattern):
                raise UsageError(r"--pattern needs named groups, such as (?P<step>\d+) and (?P<loss>\S+)")
        except re.error as error:
            raise UsageError(f"--pattern is not a regular expression: {error}") from error
        except LookupError as error:
            raise UsageError(f"--encoding {self.encoding!r} is not known; give one such as gbk or cp1252") from error

    @cached_property
    def zone(self) -> tzinfo | None:
        return _zone(self.timezone)

    @property
    def target(self) -> Target:
        return Target(self.dest, self.project, self.entity, self.offline)

    def reading(self) -> Reading:
        return Reading(
            format=self.format,
            step_key=self.step_key,
            epoch_key=self.epoch_key,
            time_key=self.time_key,
            artifacts=self.artifacts,
            runs=self.runs,
            since=self.since,
            encoding=self.encoding,
            timezone=self.zone,
            split=self.split,
            patterns=tuple(self.pattern),
        )

    @cached_property
    def choices(self) -> dict[str, Any]:
        """Those that are given, as a run's mark keeps them."""
        chosen = {name: getattr(self, name) for name in CHOICES if getattr(self, name) != getattr(_DEFAULTS, name)}
        # Runs that were joined stay so by their mark, and must not be joined with all others next time.
        chosen = {name: value for name, value in chosen.items() if (name, value) != ("join", True)}
        return chosen | {name: without_secrets(chosen[name]) for name in chosen.keys() & {"tags", "params", "notes"}}

    def keeping(self, earlier: Mapping[str, Any], kinds: Sequence[str]) -> Options:
        """With the earlier choices of these kinds, where none is given now. Tags and params add up."""
        kept = {name: earlier[name] for name in kinds if name in earlier and name not in self.unset}
        for name in kept.keys() & {"tags", "params"} if self.unset else ():
            kept[name] = {key: value for key, value in kept[name].items() if f"{name}.{key}" not in self.unset}
        for name in kept.keys() & self.choices.keys():
            kept[name] = kept[name] | self.choices[name] if name in ("tags", "params") else self.choices[name]
        return replace(self, **kept) if kept else self

    def without(self, names: Sequence[str]) -> Options:
        given = [name for name in names if name in self.choices]
        return replace(self, **{name: getattr(_DEFAULTS, name) for name in given}) if given else self


_DEFAULTS = Options()
_ANNOTATIONS = get_annotations(Options, format=Format.STRING)


def _parsed(name: str, value: Any, zone: tzinfo | None) -> Any:
    """A value in the form that its field's annotation asks for."""
    kind = _ANNOTATIONS[name].partition("[")[0].removesuffix(" | None")
    if kind == "Any":
        return value
    if kind == "float":
        return _unix_time(value, zone, name)
    if kind == "Sequence":
        several = [value] if isinstance(value, str) else list(value) if isinstance(value, Sequence | set) else [value]
        return _checked(name, several if name == "pattern" else sorted(several, key=str), str, "text", each=True)
    if kind == "Mapping":
        pairs = _checked(name, value, Mapping, "a dict")
        return {key: each if name == "params" else str(each) for key, each in pairs.items()}
    if kind == "bool":
        return bool(_checked(name, value, int, "true or false"))
    value = os.fspath(value) if isinstance(value, os.PathLike) else value
    return _checked(name, value, int, "a whole number") if kind == "int" else _checked(name, value, str, "text")


def _checked(name: str, value: Any, kind: type, words: str, each: bool = False) -> Any:
    for wrong in (one for one in (value if each else [value]) if not isinstance(one, kind)):
        raise UsageError(f"{name} must be {words}, not {type(wrong).__name__}")
    return value


def flag(option: str) -> str:
    return "--" + {"tags": "tag", "params": "param", "format": "from"}.get(option, option).replace("_", "-")


def shown(option: str, choices: Mapping[str, Any]) -> str:
    """An option's value as a user would write it."""
    match choices.get(option):
        case None:
            return "not given"
        case bool(on):
            return "on" if on else "off"
        case float(seconds):
            return datetime.fromtimestamp(seconds, UTC).isoformat()
        case dict(pairs):
            return " ".join(f"{key}={value}" for key, value in pairs.items())
        case list(globs):
            return " ".join(globs)
        case value:
            return str(value)


def _zone(name: str | None) -> tzinfo | None:
    if name is None:
        return None
    from dateutil import tz

    if zone := tz.gettz(_checked("timezone", name, str, "text")):
        return zone
    raise UsageError(f"--timezone {name!r} is not known; give a name such as UTC or Europe/Berlin")


def _unix_time(given: str | float | datetime, zone: tzinfo | None, option: str) -> float:
    try:
        if isinstance(given, datetime) or not re.fullmatch(r"\d{9,}(\.\d*)?", str(given)):
            moment = datetime.fromisoformat(str(given))
            seconds = moment.replace(tzinfo=moment.tzinfo or zone).timestamp()
        else:
            seconds = float(given)
    except ValueError, OverflowError:
        seconds = -1
    if not 0 <= seconds < _LATEST_TIME:
        raise UsageError(f"{flag(option)} {given!r} is not a time; write it as 2024-05-31T14:00 or in Unix seconds")
    return seconds
