"""The user's choices for some of the runs: `--rules`, `--layout` and `--skip`."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

from .errors import UsageError
from .options import DATING, DESCRIBING, READING, SHAPING, Options

KEYS = ("project", *DESCRIBING, *DATING, *SHAPING, *READING, "attach", "artifacts", "unset")
_LAYOUT_OPTIONS = ("project", "owner", "group", "name")
_DEFAULTS = Options()
_SPELLINGS = {"tag": "tags", "param": "params", "from": "format", "experiment": "project"}


class Setting(NamedTuple):
    """What one entry of the rules sets. Later entries overrule earlier ones."""

    number: int
    values: Mapping[str, Any]


AS_STORED, BY_LAYOUT = -2, -1


class Rules:
    def __init__(self, options: Options) -> None:
        self._settings: list[Setting] = []
        self._labels: dict[int, str] = {}
        self._literal: dict[str, list[Setting]] = defaultdict(list)
        self._globs: dict[str, list[tuple[str, Setting]]] = defaultdict(list)
        """By the text before the first wildcard, so that a run is not tried against every entry."""
        self._used: set[int] = set()
        layout, entries = _entries(options.rules)
        self._layout = _parsed_layout(options.layout or layout)
        for where, entry in [*entries, *((f"--skip {glob}", {"match": glob, "skip": True}) for glob in options.skip)]:
            self._add(where, entry, options.timezone)

    def __bool__(self) -> bool:
        return bool(self._settings or self._layout)

    def _add(self, where: str, entry: Mapping[str, Any], timezone: str | None) -> None:
        globs = [entry["match"]] if isinstance(entry.get("match"), str) else entry.get("match")
        if not globs or not isinstance(globs, list) or not all(isinstance(glob, str) for glob in globs):
            raise UsageError(f'{where}: the entry needs match = "a path, name or id"')
        given = {key: value for key, value in entry.items() if key in KEYS}
        try:
            parsed = Options.parse(**{"timezone": timezone} | given)
        except UsageError as error:
            raise UsageError(f"{where}: {error}") from error
        number = len(self._settings)
        values = {key: getattr(parsed, key) for key in given} | ({"join_group": number} if parsed.join else {})
        setting = Setting(number, values | ({"skip": [where] * bool(entry["skip"])} if "skip" in entry else {}))
        self._settings.append(setting)
        self._labels[number] = f"{where}: {', '.join(globs)}" if not where.startswith("--") else where
        for glob in (each.removeprefix("./").rstrip("/") for each in globs):
            self._literal[glob].append(setting)
            if wildcard := re.search(r"[*?\[]", glob):
                self._globs[glob[: wildcard.start()]].append((glob, setting))

    def matching(self, path: Sequence[str], names: Iterable[str]) -> list[Setting]:
        """The entries that match this path below the searched folder, a folder above it, or one of the names."""
        texts = [*("/".join(path[:length]) for length in range(1, len(path) + 1)), *names]
        found = {setting.number: setting for text in texts for setting in self._literal.get(text, ())}
        for text in texts if self._globs else ():
            globs = (each for length in range(len(text) + 1) for each in self._globs.get(text[:length], ()))
            found |= {setting.number: setting for glob, setting in globs if fnmatchcase(text, glob)}
        self._used |= found.keys()
        return list(found.values())

    def by_layout(self, folders: Sequence[str]) -> list[Setting]:
        named = {word: folder for word, folder in zip(self._layout, folders, strict=False) if word}
        values: dict[str, Any] = {word: named.pop(word) for word in _LAYOUT_OPTIONS if word in named}
        return [Setting(BY_LAYOUT, values | {"tags": named})] if values or named else []

    def unused(self) -> list[str]:
        return [label for number, label in self._labels.items() if number not in self._used]


def applied(options: Options, settings: Iterable[Setting], kinds: Sequence[str] | None = None) -> Options:
    """The options with the settings, or those of these kinds, beneath them: flags overrule the file."""
    values: dict[str, Any] = {}
    layers = [setting.values for setting in sorted(settings, key=lambda setting: setting.number)]
    keys = {key for layer in layers for key in layer if kinds is None or key in kinds}
    flags = {key: getattr(options, key) for key in keys if getattr(options, key) != getattr(_DEFAULTS, key)}
    for layer in (*layers, flags):
        for key in layer.keys() & keys:
            values[key] = {**values.get(key, {}), **layer[key]} if isinstance(layer[key], Mapping) else layer[key]
    return replace(options, **values) if values else options


def _parsed_layout(layout: object) -> list[str]:
    """The word for each folder; none for one that is passed over."""
    parts = str(layout).strip("/").split("/") if layout else []
    if not all(re.fullmatch(r"\*|\{[^{}/]+\}", part) for part in parts):
        raise UsageError(
            f"the layout {layout!r} must be words in braces or *, between slashes: '{{project}}/*/{{owner}}'"
        )
    return [part.strip("{}*") for part in parts]


def _entries(rules: Any) -> tuple[str | None, list[tuple[str, Mapping[str, Any]]]]:
    """The layout, and each entry with the words that say where it stands."""
    if not isinstance(rules, str | os.PathLike):
        if rules and not (isinstance(rules, Sequence) and all(isinstance(entry, Mapping) for entry in rules)):
            raise UsageError("rules must be the path of a TOML file, or a list of dicts")
        listed = [(f"rule {number}", entry) for number, entry in enumerate(rules or (), 1)]
        return None, [(where, _checked(entry, ("match", "skip"), where, "")) for where, entry in listed]
    import tomllib

    try:
        text = Path(rules).expanduser().read_text("utf-8-sig")
        top = tomllib.loads(text)
    except OSError as error:
        raise UsageError(f"--rules {rules}: {error.strerror}; --write-rules makes such a file") from error
    except (ValueError, RecursionError) as error:
        raise UsageError(f"--rules {rules} is not valid TOML in UTF-8: {error}") from error
    tables = top.pop("run", [])
    if not (isinstance(tables, list) and all(isinstance(table, dict) for table in tables)):
        raise UsageError(f"{rules}: write each entry under [[run]], with two pairs of brackets")
    head, *blocks = re.split(r"(?m)^(?=[ \t]*\[\[ *run *\]\])", text)
    top = _checked(top, ("layout", "run"), str(rules), head)
    layout, line = top.pop("layout", None), head.count("\n") + 1
    entries: list[tuple[str, Mapping[str, Any]]] = [(str(rules), top | {"match": "*"})] if top else []
    for table, block in zip(tables, blocks + [""] * len(tables), strict=False):
        entries.append((f"{rules}, line {line}", _checked(table, ("match", "skip"), str(rules), block, line)))
        line += block.count("\n")
    return layout, entries


def _checked(entry: Mapping[str, Any], own: Sequence[str], where: str, text: str, line: int = 1) -> dict[str, Any]:
    """`text` is what the entry was parsed from, beginning at `line`."""
    for key in (key for key in entry if key not in (*KEYS, *own)):
        from difflib import get_close_matches

        found = re.search(rf"""(?m)^[ \t\[]*(?:run\.)?["']?{re.escape(str(key))}\b""", text)
        where += f", line {line + text.count(chr(10), 0, found.start())}" if found else ""
        nearest = _SPELLINGS.get(key) or get_close_matches(str(key).lower().replace("-", "_"), [*KEYS, *own], 1, 0)[0]
        raise UsageError(f"{where}: there is no key {key!r}; did you mean {nearest!r}?")
    return dict(entry)
