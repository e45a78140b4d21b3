"""Gathers lines by their template, which is their text without the numbers, and keeps the numbers as columns."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from trainlog_export.source import Reading

from ...words import MEASURES, is_core_measure, is_measure, phase_in, words_in
from ..dialect import ConsoleDialect
from .kind import Kind
from .layout import Grammar, Layout, Role
from .lines import Block, groups_of
from .shape import MAX_NUMBERS, SLOT, filled, matcher, pattern, place, shape_of, split_numbers
from .stamps import Clock, find_stamp

MAX_KINDS = 20_000
MAX_NUMBERED_NAMES = 1000

_MAX_TEMPLATES = 20_000
_MANY_WORDS = 10
_MUCH_TEXT = 500
"""Lines of which no other is alike."""
_MAX_LABELS = 200
_FIELD = re.compile(r"[:=|│┃\t./](?:(?<=[|│┃\t])|(?<![./])\W{0,4}(?:\d|nan|inf|tensor)|\d)").search
_FRACTION_FIELD = re.compile(r"[:=]\W{0,3}\d++\.\d|(?<=loss) \d++\.\d")
_NO_DIGITS = dict.fromkeys(b"0123456789")
_OFTEN = 256
_MAX_FREQUENT = 4
_WORD = re.compile(r"[a-z]+").findall
_TELLING = re.compile(r"loss|epoch|step|iter|val|test|train|[^\x00-\x7f]").search
_TELLING_WORDS = MEASURES | {"batch", "episode", "round", "lr", "dev", "time", "f", "top", "r", "s", "rate", "norm"}


class _Template(NamedTuple):
    layout: Layout
    slots: str
    numbers: Callable[[Sequence[str]], Sequence[str]]
    stamped: bool
    kind: Kind | None
    """None if a name has a number of the line in it, as `class 7 accuracy` does."""


class Templates:
    """Reads in `dialect` until a line has the sign of one of `candidates`."""

    def __init__(self, dialect: ConsoleDialect, candidates: list[ConsoleDialect], reading: Reading) -> None:
        self.grammar = Grammar(dialect, reading)
        self.clock = Clock(reading.timezone)
        self.kinds: dict[Layout, Kind] = {}
        self.dialect_from = 0
        """The line that showed the dialect."""
        self.passed_over = 0
        """Lines for which there was no room among the kinds."""
        self._reading = reading
        self._signs = [(pattern(candidate.sign), candidate) for candidate in candidates if candidate.sign]
        self._templates: dict[tuple[str, ...], _Template] = {}
        self._seen_once: dict[str, dict[tuple[str, ...], tuple[int, str]]] = {}
        self._of_records: set[str] = set()
        """Both by a template's text without its spaces, as numbers are often padded to one width."""
        self._sentences: dict[tuple[int, str], tuple[int, str] | None] = {}
        self._frequent: list[tuple[Callable[[str], re.Match[str] | None], _Template]] = []
        self._labels: Counter[Layout] = Counter()
        self._numbered: set[str] = set()
        self._study_all = bool(reading.step_key or reading.epoch_key or dialect.marks or reading.format)

    def add(self, at: int, line: str) -> Kind | None:
        """The kind of the line, unless it has neither numbers nor a telling word, or is the first of its template."""
        parts = split_numbers(line)
        texts = tuple(parts[::2])
        if not (template := self._templates.get(texts) or self._new_template(at, line, parts, texts)):
            return None
        kind = self._store(template, at, line, parts)
        is_due = kind and len(kind.lines) % _OFTEN == 0 and kind.is_routine and _has_values(kind.layout)
        if is_due and template.kind and not any(known is template for _, known in self._frequent):
            self._frequent = [*self._frequent[1 - _MAX_FREQUENT :], (matcher(parts), template)]
        return kind

    def without_frequent(self, block: Block) -> Block:
        """Adds the lines of the most frequent templates, as `add` would, and gives the others."""
        for matches, template in self._frequent:
            found, own, block = block.parted(matches)
            if found and (kind := template.kind):
                numbers, width = groups_of(found), found[0].re.groups
                times = list(map(self.clock.read, own.lines)) if template.stamped else [np.nan] * len(found)
                kind.extend(own.numbers, times, [numbers[place(slot) // 2 :: width] for slot in template.slots])
        return block

    def is_new_sentence(self, at: int, line: str) -> bool:
        """Generated text seldom recurs, so a sentence is not even split until another begins alike and is as long."""
        spaces = line.count(" ")
        if spaces <= _MANY_WORDS or "  " in line or _FIELD(line):
            return False
        key = spaces, line[:40].translate(_NO_DIGITS)[:20]
        if key in self._sentences:
            if earlier := self._sentences[key]:
                self._sentences[key] = None
                self.add(*earlier)
            return False
        if len(self._sentences) >= _MAX_TEMPLATES:
            self._sentences.clear()
        self._sentences[key] = at, line
        return True

    def completed(self, line: str) -> tuple[str, int] | None:
        """For a line that stops short of a known template: one with zeros for the rest, and how many numbers it had."""
        parts = split_numbers(line)
        *before, last = texts = tuple(parts[::2])
        if not before or texts in self._templates:
            return None
        for known, template in reversed(self._templates.items()):
            begins = len(known) >= len(texts) and list(known[: len(before)]) == before
            if begins and known[len(before)].startswith(last) and _has_values(template.layout):
                return "".join(parts[:-1]) + "0".join(known[len(before) :]), len(before)
        return None

    def slots_of(self, line: str) -> str:
        template = self._templates.get(tuple(split_numbers(line)[::2]))
        return template.slots if template else ""

    def _store(self, template: _Template, at: int, line: str, parts: Sequence[str]) -> Kind | None:
        kind = template.kind or self._numbered_kind(template, line, parts)
        if not kind:
            self.passed_over += 1
            return None
        kind.append(at, self.clock.read(line) if template.stamped else np.nan, template.numbers(parts))
        return kind

    def _new_template(self, at: int, line: str, parts: list[str], texts: tuple[str, ...]) -> _Template | None:
        """Studying is slow, so a line with no telling word waits until another has the same template."""
        if len(parts) > 2 * MAX_NUMBERS or (len(parts) == 1 and not _may_name_a_phase(line)):
            return None
        wording = "#".join(texts).replace(" ", "")
        is_known = (earlier := self._seen_once.get(wording, {}).pop(texts, None)) or wording in self._of_records
        if not (is_known or self._study_all or len(parts) == 1 or self._is_promising(parts)):
            if len(self._seen_once) >= _MAX_TEMPLATES:
                self._seen_once.clear()
            self._seen_once.setdefault(wording, {})[texts] = at, line
            return None
        stamp = find_stamp(line)
        shape = shape_of(parts, stamp.span() if stamp else (0, 0))
        if dialect := next((dialect for sign, dialect in self._signs if sign.search(shape)), None):
            self.grammar, self.dialect_from, self._signs = Grammar(dialect, self._reading), at, []
            self._templates.clear()
            self._frequent.clear()
        if len(self._templates) >= _MAX_TEMPLATES:
            self._templates.clear()
        layout, slots = self.grammar.study(shape)
        numbered = any(re.search(SLOT, number.name) for number in layout.numbers)
        kind = None if numbered else self._kind(layout, line, slots)
        self._templates[texts] = template = _Template(layout, slots, _getter(slots), bool(stamp), kind)
        if earlier:
            self._store(template, *earlier, split_numbers(earlier[1]))
        if kind and kind.is_counted and _has_values(layout) and len(self._of_records) < _MAX_TEMPLATES:
            self._of_records.add(wording)
            for padded in self._seen_once.pop(wording, {}).values():
                self.add(*padded)
        return template

    def _is_promising(self, parts: list[str]) -> bool:
        """Amid much generated text, only a line that has a measure as a field, with a fraction, is."""
        if len(self._seen_once) + len(self._sentences) < _MUCH_TEXT or not self._frequent:
            return _names_a_number(parts)
        line = "".join(parts)
        return any(is_measure(line[: field.start()][-24:]) for field in _FRACTION_FIELD.finditer(line))

    def _kind(self, layout: Layout, line: str, slots: str) -> Kind | None:
        """A remark after several values makes no other kind. The plainest of its lines tells what a kind is."""
        is_record = len(layout.numbers) > 1 and _has_values(layout)
        key = layout._replace(prose=False, heads=False) if is_record else layout
        if key not in self.kinds:
            unlabelled = key._replace(label="", writer="")
            self._labels[unlabelled] += 1
            if self._labels[unlabelled] > _MAX_LABELS:
                key, layout = unlabelled, layout._replace(label="", writer="")
        # Generated text brings ever new kinds, so the last of the room is kept for lines with a counter or a loss.
        counted = layout.own or any(n.role is Role.COUNTER or is_core_measure(n.name) for n in layout.numbers)
        if kind := self.kinds.get(key):
            kind.layout = key._replace(
                prose=layout.prose and kind.layout.prose, heads=layout.heads or kind.layout.heads
            )
        elif len(self.kinds) < (MAX_KINDS if counted else MAX_KINDS // 4):
            self.kinds[key] = Kind(layout, line, slots)
        return self.kinds.get(key)

    def _numbered_kind(self, template: _Template, line: str, parts: Sequence[str]) -> Kind | None:
        numbers = []
        for number in template.layout.numbers:
            if not number.name.isascii() and (name := filled(number.name, parts)) != number.name:
                if len(self._numbered) < MAX_NUMBERED_NAMES:
                    self._numbered.add(name)
                number = number._replace(name=name) if name in self._numbered else number._replace(role=Role.OTHER)
            numbers.append(number)
        return self._kind(template.layout._replace(numbers=tuple(numbers)), line, template.slots)


def _names_a_number(parts: list[str]) -> bool:
    """Whether a telling word stands right before a number, in a line that is short or has signs or fractions."""
    texts, numbers = parts[:-1:2], "".join(parts[1::2])
    if sum(text.count(" ") for text in parts[::2]) > _MANY_WORDS and "." not in numbers.rstrip("."):
        texts = [text for text in texts if text.rstrip()[-1:] in ":=[(" or "|" in text or "," in text[:1]]
    is_bare = len(parts) <= 5 and len(parts[0] + parts[-1]) < 12
    return is_bare or _is_telling(" ".join(text[-24:] for text in texts))


def _may_name_a_phase(line: str) -> bool:
    return len(line.split()) <= _MANY_WORDS + 5 and phase_in(words_in(line[:200])) is not None


def _is_telling(text: str) -> bool:
    text = text.lower()
    return bool(_TELLING(text)) or not _TELLING_WORDS.isdisjoint(_WORD(text))


def _has_values(layout: Layout) -> bool:
    return any(number.role is Role.VALUE for number in layout.numbers)


def _getter(slots: str) -> Callable[[Sequence[str]], Sequence[str]]:
    places = list(map(place, slots))
    if len(places) > 1:
        return itemgetter(*places)
    return itemgetter(slice(places[0], places[0] + 1) if places else slice(0))
