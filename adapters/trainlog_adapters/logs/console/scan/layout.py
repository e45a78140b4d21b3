"""The grammar of one shape of line: which of its numbers are named, which look like counters, and in what phase."""

import re
from collections import Counter
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from trainlog_export.source import Reading

from ...dialect import plain
from ...scalars import parse_duration
from ...words import ANNOUNCEMENTS, ENDINGS, GRAMMAR, is_gauge, is_measure, phase_in, words_in
from ..dialect import ConsoleDialect
from .fields import Field, fields_in
from .shape import SLOT, pattern
from .spellings import is_code, respelled, without_bar

EPOCH, BATCH, COUNT = "epoch", "batch", "count"
"""Names of counters. A batch starts again with each pass over the data; a count has no name in the log."""

_AMOUNTS = frozenset({"per", "best", "total", "max", "warmup", "last", "next", "start", "skipped", "nan", "time"})
_MULTIPLES = {"k": 1e3, "K": 1e3, "M": 1e6, "B": 1e9}
_RANK = pattern(
    r"(?i)(?:(?:^|[\[(|] ?|\"|local_)(?:rank|gpu|cuda|worker|process|proc|node)\"?[ :=_]{0,2}|\bpid=)(#)"
    r"(?![\w%]| ?[MG])|^\s*(#): (?!\s*#)|^\[(#)\](?:<\w+>)?:"
)
_DEVICE = re.compile(r"(?i)gpu|cuda|worker|proc|node|pid")
"""Unlike a rank, one of these may simply differ from one launch to the next."""
_PHASE_FIRST = re.compile(r"[^\W_]+?(?:[ _/-]|(?<=验证|测试))")
_SPLIT = re.compile(r"(?i)\b(?:train|training(?= set| data)|val|valid|validation|dev|test)\b(?![/.]\w)")
"""After the values, as in `split=val` or `on the test set`."""
_LEARNING_RATE = re.compile(r"(?i)(?:current[ _])?(?:lr|learning[ _]rate)")
_NAMED_DICT = re.compile(r"\b(\w++)[:= ]*+\{$")
_MAX_LOOSE_WORDS = 8


class Role(Enum):
    VALUE = auto()
    COUNTER = auto()
    TOTAL = auto()
    """Of the counter with the same name."""
    RANK = auto()
    OTHER = auto()


class Number(NamedTuple):
    """One of the numbers of a line."""

    role: Role
    name: str = ""
    """For a value, with the phase that the line gives it. For a counter, even an announced one, in plain spelling."""
    written: str = ""
    """The name as the line has it."""
    signed: bool = False
    """Name and number are joined by a sign such as `:`, not just by space."""
    seconds: float = 0
    """In its unit, if that is one of time."""
    factor: float = 1
    announced: bool = False
    """It follows a word such as `saved` or `best`."""
    opens: bool = False
    """It stands before all that is named as a counter or a measure."""


class Layout(NamedTuple):
    """What lines of one kind have in common. Other text, such as a warning after the values, makes no difference."""

    numbers: tuple[Number, ...]
    phase: str | None = None
    """What the line as a whole belongs to: "" for training, None if it does not say."""
    label: str = ""
    """The words before the first value, as in `Generator: loss 0.5`."""
    writer: str = ""
    """The words before the first counter, as in `[host-a] step 5`."""
    own: bool = False
    """The line is one of the dialect's."""
    bar: bool = False
    prose: bool = False
    """It has small words of a sentence."""
    heads: bool = False
    """It says little but where the next lines belong: `Epoch 3/10`, `Validation:`."""
    code: bool = False


class _Line:
    """The fields of a shape, sorted."""

    def __init__(self) -> None:
        self.counters: dict[str, Field] = {}
        self.quoted: dict[str, Field] = {}
        """The counters that follow a word such as `saved`."""
        self.values: list[Field] = []
        self.has_other_field = False
        self.loose: list[str] = []
        """The words that belong to no field."""
        self.opening: list[str] = []
        """Those of them before the first value."""
        self.announced_from: int | None = None
        """The first of the values that follow a word such as `saved`."""


class Grammar:
    """Studies shapes in one dialect."""

    def __init__(self, dialect: ConsoleDialect, reading: Reading) -> None:
        self.dialect = dialect
        self._lines = pattern(dialect.lines) if dialect.lines else None
        self._rewrites = [(pattern(old), new) for old, new in dialect.rewrites]
        self._prefixes = [(pattern(sign), prefix) for sign, prefix in dialect.prefixes]
        self._counters = {plain(name): plain(name) for name in (*dialect.step, "tick")}
        self._counters |= dict.fromkeys(map(plain, (*dialect.batch, "batch", "sample", "image")), BATCH)
        self._counters |= dict.fromkeys(map(plain, dialect.epoch), EPOCH)
        choices = {reading.time_key: None, reading.epoch_key: EPOCH, reading.step_key: plain(reading.step_key or "")}
        self._chosen = {plain(name): counter for name, counter in choices.items() if name}
        self._times = {plain(name) for name in (*dialect.elapsed, "timestamp", reading.time_key) if name}

    def is_own(self, shape: str) -> bool:
        return bool(self._lines and self._lines.search(shape))

    def study(self, shape: str) -> tuple[Layout, str]:
        """The layout, and the slot of each of its numbers. Those that only draw a bar or are in a name have none."""
        own, rank = self.is_own(shape), _RANK.search(shape, 0, 120)
        prefix = next((found.expand(text) for sign, text in self._prefixes if (found := sign.search(shape))), "")
        numbers = {rank[rank.lastindex or 0]: Number(Role.RANK, signed=not _DEVICE.search(rank[0]))} if rank else {}
        layout, drawing = Layout((), code=True), ""
        if own or not is_code(shape):
            text, drawing = without_bar(f"{shape[: rank.start()]}| {shape[rank.end() :]}" if rank else shape)
            for old, new in self._rewrites if own or not self._lines else ():
                text = old.sub(new, text)
            layout = self._read(list(fields_in(respelled(text))), numbers, own, prefix)._replace(bar=bool(drawing))
        taken = drawing + "".join(number.name for number in numbers.values())
        others = [slot for slot in re.findall(SLOT, shape) if slot not in taken]
        numbers = dict(
            sorted(({slot: Number(Role.OTHER, opens=shape.lstrip()[0] == slot) for slot in others} | numbers).items())
        )
        return layout._replace(numbers=tuple(numbers.values())), "".join(numbers)

    def _read(self, fields: list[Field], numbers: dict[str, Number], own: bool, prefix: str) -> Layout:
        """Adds the counters and values to `numbers`."""
        line = self._sorted(fields, own)
        if not own and len(line.loose) > _MAX_LOOSE_WORDS * (2 if line.counters and line.values else 1) + len(
            line.values
        ):
            return Layout(())
        phase = phase_in(tuple(line.opening))
        numbers |= _counter_numbers(line)
        names = self._names(line.values, prefix or (f"{phase}/" if phase else ""), bool(prefix))
        if names and not any(map(is_measure, names)) and (whole := _NAMED_DICT.search(line.values[0].before)):
            names = [f"{whole[1]}/{name}" for name in names] if is_measure(whole[1]) else names
        numbers |= _value_numbers(line, names)
        layout = Layout((), phase, own=own, prose=not GRAMMAR.isdisjoint(line.loose), heads=_heads(line, phase))
        if own or not line.values:
            return layout
        writer = next((field.before for field in line.counters.values() if field.slot < line.values[0].slot), "")
        label = _label(line.values[0].before) or _SPLIT.findall(fields[-1].before)[:1]
        return layout._replace(label="".join(label), writer=_label(writer))

    def _sorted(self, fields: list[Field], own: bool) -> _Line:
        line = _Line()
        for field in fields:
            counter = self._counter(field, [*line.counters], not line.values)
            is_value = not counter and _is_value(field, bool(line.values), bool(line.counters))
            words = _loose_words(field.before if is_value else f"{field.before} {field.name}")
            line.loose += [word for word in words if not counter or plain(word) not in self._counters]
            line.opening = line.opening if line.values else line.loose.copy()
            if not own and line.announced_from is None and _announces(words, field, line):
                line.announced_from = len(line.values)
            if counter:
                (line.counters if line.announced_from is None else line.quoted).setdefault(counter, field)
            elif is_value:
                line.values.append(field)
            else:
                line.has_other_field |= field.signed and bool(field.name)
        return line

    def _counter(self, field: Field, found: list[str], before_values: bool) -> str | None:
        """The counter that a field is by its name or its form. Its behaviour may yet say otherwise."""
        if plain(field.name) in self._chosen:
            return self._chosen[plain(field.name)]
        if (field.unit and field.unit not in _MULTIPLES) or field.items or not field.slot or field.named_after:
            return None
        words = words_in(re.sub(r"(?i)(?<=[a-z])[ _](?:num|number|no|idx|index)$", "", field.name))
        if not words or (phase_in(words) is not None and len(words) == 1 and (field.total or field.bracket)):
            counts = (field.bracket == "[" and (before_values or field.total)) or (before_values and field.total)
            return None if not counts else BATCH if found or words else COUNT
        if re.fullmatch(r"(total.?|num.?)?(steps|epochs|iterations)", field.name.lower()) and not field.total:
            return "steps" if words == ("steps",) and before_values and not found else None  # else an amount
        if counter := self._counters.get(plain(field.name)):
            return counter
        if not _AMOUNTS.isdisjoint(words) or words[-1].endswith("s") or is_measure(field.name):
            return None
        if is_gauge(field.name) and not GRAMMAR.isdisjoint(words):  # `rate for this epoch: 0.01`
            return None
        counter = self._counters.get(words[-1]) if words[-1] not in ("sample", "image", "it") else None
        return counter if " " in field.name or not counter else plain(field.name)

    def _names(self, values: list[Field], prefix: str, fixed: bool) -> list[str]:
        """Names under which training's and validation's values stay apart. Unless `fixed`, a line may change phase."""
        names: list[str] = []
        uses: Counter[str] = Counter()
        for_measures = for_repeats = ""
        for field in values:
            name = field.name or field.unit
            if names and not fixed and (label := phase_in(_loose_words(field.before))) is not None:
                prefix, for_measures = "", label and f"{label}/"
                for_repeats = for_measures
            if (phase := phase_in(words_in(name))) is not None and not fixed:
                # `Val Loss: 0.4, Acc: 0.9` speaks of validation throughout; `val_loss: 0.4, acc: 0.9` need not.
                first = _PHASE_FIRST.match(name)
                prefix, for_repeats = "", first[0] if first and phase_in(words_in(first[0])) else phase and f"{phase}/"
                for_measures = for_repeats if " " in name or not name.isascii() else ""
            elif phase is None and plain(name) not in self._times and (fixed or not _LEARNING_RATE.fullmatch(name)):
                name = (prefix or (uses[name] and for_repeats) or ("" if is_gauge(name) else for_measures)) + name
            uses[name] += 1
            names.append(name if uses[name] == 1 else f"{name}_{uses[name]}")
        return names


def _announces(words: tuple[str, ...], field: Field, line: _Line) -> bool:
    """The word may be in a first name, as in `Best val acc` or `loss decreased`, but not in `best_acc`."""
    in_name = field.name.lower().split() if " " in field.name and not line.values else []
    return not ANNOUNCEMENTS.isdisjoint([*words, *in_name[-1:], *in_name[: not line.counters]])


def _heads(line: _Line, phase: str | None) -> bool:
    if line.announced_from is not None or not ENDINGS.isdisjoint(line.loose):
        return False
    if line.has_other_field and not (line.counters or line.values):
        return False
    return len(line.loose) <= (4 if line.values or phase is not None or EPOCH in line.counters else 1)


def _counter_numbers(line: _Line) -> Iterator[tuple[str, Number]]:
    for name, field in _with_epoch_first(line.counters).items():
        opens, factor = not line.values or field.slot < line.values[0].slot, _MULTIPLES.get(field.unit, 1)
        yield (
            field.slot,
            Number(Role.COUNTER, name, field.name, field.signed and not field.total, 0, factor, opens=opens),
        )
        if field.total:
            yield field.total, Number(Role.TOTAL, name)
    for name, field in line.quoted.items():
        if name not in line.counters:
            yield field.slot, Number(Role.OTHER, name, announced=True)


def _value_numbers(line: _Line, names: list[str]) -> Iterator[tuple[str, Number]]:
    """The last line of a pass shows the last batch's values, and those of the whole pass in brackets."""
    of_a_pass = bool(phase_in(tuple(line.opening)) and line.counters.keys() - {EPOCH}) or "averaged" in line.opening
    first_counter = min((field.slot for field in line.counters.values()), default="")
    for index, (name, field) in enumerate(zip(names, line.values, strict=True)):
        announced = line.announced_from is not None and index >= line.announced_from
        number = _number(field, name)._replace(announced=announced, opens=field.slot < first_counter)
        yield from zip(
            field.items, (number._replace(name=each) for each in _item_names(name, len(field.items))), strict=True
        )
        if not field.items:
            yield field.share or (field.mean if of_a_pass and is_measure(field.name) else "") or field.slot, number


def _item_names(name: str, count: int) -> list[str]:
    """`train/val loss` names two numbers. Those of `loss` are only numbered."""
    for found in re.finditer(r"[^\s/()]++(?:/[^\s/()]++)++", name):
        if len(parts := found[0].split("/")) == count and not (found[0] == name and phase_in(words_in(parts[0]))):
            rest = name.removesuffix(f"({found[0]})").strip()
            return [name.replace(found[0], part) if rest == name else f"{part} {rest}" for part in parts]
    return [f"{name}/{at}" for at in range(count)]


def _is_value(field: Field, after_values: bool, is_counted: bool) -> bool:
    if not field.name:
        return after_values and "/" in field.unit[1:]  # named by its unit: `1134 tok/s`
    if re.search(rf"(?i)(epoch|step|iter\w*|batch)\W*{SLOT}", field.name):
        return False
    if field.total and not field.share:
        return False
    words = field.name.lower().split()
    is_short = len(words) <= 3 and GRAMMAR.isdisjoint(words)
    return field.signed or ((is_short or (is_counted and is_measure(field.name))) and ENDINGS.isdisjoint(words))


def _number(field: Field, name: str) -> Number:
    factor = 1 if "mem" in name.lower() else _MULTIPLES.get(field.unit, 1)
    seconds = parse_duration(f"1{field.unit}") if field.unit and field.unit not in _MULTIPLES else None
    return Number(Role.VALUE, name, field.name, field.signed or not field.name, seconds or 0, factor)


def _with_epoch_first(counters: dict[str, Field]) -> dict[str, Field]:
    """In `[3/10][50/600]`, the first of two counters without a name is the epoch."""
    if list(counters)[:2] != [COUNT, BATCH] or EPOCH in counters:
        return counters
    return {EPOCH if name == COUNT else name: field for name, field in counters.items()}


def _loose_words(text: str) -> tuple[str, ...]:
    """The words of a text, but for those in paths and in the names of modules."""
    return words_in(" ".join(word for word in text.split() if not re.search(r"\w[./\\]\w", word)))


def _label(text: str) -> str:
    words = re.findall(r"[^\W\d_][\w-]*+", text[-60:])
    return " ".join([word for word in words if word.lower() not in GRAMMAR | ENDINGS][-3:])
