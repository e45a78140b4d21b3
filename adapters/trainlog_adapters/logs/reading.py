"""Reads an item's files: text to its parser, then what the file's name and its companions add."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from trainlog_export.errors import NoMetricsError, SourceError
from trainlog_export.files import File
from trainlog_export.model import Run
from trainlog_export.source import Reading

from .beside.companions import add_companions
from .beside.results import is_results
from .detection import choose_parser
from .file_names import ARRAYS, SHEETS, ending, may_be_history
from .groups import joined, name_after_file
from .json.short_state import read_short_state
from .parser import Parser
from .text import Text

_MAYBE_PICKLES = ("", ".p", ".pk", ".dat")
_GENERAL_FORMATS = ("table", "json_records", "keras_csv")


class _Parsing(NamedTuple):
    text: Text
    parser: Parser
    reason: str
    """Why the file is not a log, should the parser find nothing."""


def read_files(files: Sequence[File], reading: Reading) -> list[Run]:
    runs, problems = [], []
    is_described = reading.format or reading.step_key or reading.epoch_key or reading.split is not None
    for file in files:
        try:
            own = _read(file, reading)
        except SourceError as error:
            if len(files) == 1:
                raise
            problems.append(type(error)(f"{file.name}: {error}"))
            continue
        for run in own:
            name_after_file(run, file, files)
            if run.format in _GENERAL_FORMATS and not is_described:
                from .likeness import doubts_about

                run.warnings += doubts_about(run, file.name)
        runs += own
    if not runs:
        raise problems[0]
    runs[0].warnings += map(str, problems)
    runs = joined(runs) if len(files) > 1 else runs
    add_companions(runs, files[0], reading)
    return runs


def _read(file: File, reading: Reading) -> list[Run]:
    if is_results(file):
        raise NoMetricsError("final results, which are added to the training's log in their folder")
    if run := read_short_state(file, reading):
        return [run]
    if reader := _whole_file_reader(file):
        return reader(file, reading)
    parsing = _parsed(file, reading)
    if reading.memory is None:
        parsing.parser.finish()
    runs = parsing.parser.runs()
    if not runs:
        raise NoMetricsError(parsing.reason)
    for run in runs:
        if warning := parsing.text.doubt_about([run.name, *run.metrics]):
            run.warnings.append(warning)
    return runs


def _whole_file_reader(file: File) -> Callable[[File, Reading], list[Run]] | None:
    """The reader of a kind of file that is not read as a stream of text."""
    kind = ending(file.name)
    if kind == ".ipynb":
        from .notebook.reader import read_notebook

        return read_notebook
    if kind in SHEETS:
        from .saved.sheets import read_sheets

        return read_sheets
    if kind == ".parquet":
        from .saved.parquet import read_parquet

        return read_parquet
    may_be_pickle = "hist" in file.name.lower() or (kind in _MAYBE_PICKLES and may_be_history(file.name))
    if kind in ARRAYS or (may_be_pickle and file.starts_with(b"\x80")):
        from .saved.arrays import read_arrays

        return read_arrays
    return None


def _parsed(file: File, reading: Reading) -> _Parsing:
    """Under `--follow`, the parser of the last call takes only what is new, if the file has just grown."""
    memory = {} if reading.memory is None else reading.memory
    parsing: _Parsing | None = memory.pop(str(file.path), None)
    with file.open() as stream:
        if not parsing or not parsing.text.continues_in(stream):
            if parsing:
                stream.seek(0)
            text = Text(stream, reading.encoding)
            parsing = _Parsing(text, *choose_parser(text.head, file, reading))
            parsing.parser.feed(text.head)
        for piece in parsing.text.pieces(stream, reading.progress):
            parsing.parser.feed(piece)
    if not file.compression:
        memory[str(file.path)] = parsing
    return parsing
