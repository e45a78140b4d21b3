"""Writes one run folder. The SDK cannot: it replaces a run's start and duration with its own stopwatch."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from trainlog_adapters import blocklog
from trainlog_adapters.growing import GrowingFile
from trainlog_adapters.protowire import DELIMITED, delimited, tag
from trainlog_export.errors import DestinationError
from trainlog_export.model import COMMIT_TAG, REPOSITORY_TAG, SYSTEM_PREFIX, Media, Series, is_system_metric
from trainlog_export.sink import Write
from trainlog_export.writing import StagedFiles

from ..mapping.description import GROUP_LENGTH, OWN_ROW_KEYS, fits_summary, is_altered, metadata_of, split_tags
from ..mapping.file_names import METADATA_FILE
from ..mapping.header import RunHeader, at, to_json
from ..mapping.media_encoder import MediaEncoder, files_of, logged_together, own_config
from ..mapping.media_types import NAME_KEY, TIME_KEY
from ..mapping.receipt import CONFIG_KEY, STAMP_KEY, Receipt
from . import messages
from .files_writer import FilesWriter
from .folders import Position, RunFolder
from .journal import journal_reader, padded_head, write_records
from .reader import EXIT_CODES
from .rows import Rows, history_records, lay_out, row_steps, stats_records

_ROW_TAGS = (tag(messages.HISTORY, DELIMITED), tag(messages.STATS, DELIMITED))


class FolderWriter:
    """Writes into `folder`, which becomes `final`. Between `stage` and `publish`, `staged` must be published."""

    def __init__(
        self, folder: Path, final: RunFolder, write: Write, place: Position, growing: GrowingFile | None = None
    ) -> None:
        self._folder, self.final, self._write, self._place, self._growing = folder, final, write, place, growing
        self._journal = folder / final.journal.name
        self.staged = StagedFiles()
        self._files = FilesWriter(folder, final.path, write, place, self.staged)
        self._is_rewritten = self._journal.exists()
        self._last_media: dict[str, Any] = {}
        """Panels for tables and charts take these from the summary."""

    def stage(self) -> None:
        """The folder changes from one whole run to the other at the moment when the journal, its last file, appears."""
        try:
            head, rows, ending = self._records()
            journal = Path(self.staged.expect(self._journal))
            if self._growing:
                with self._growing.next_version(journal, padded_head(head)) as (stream, copied):
                    blocklog.write_records(stream, chain(self._kept_rows(copied), rows))
                    self._growing.end_body(stream)
                    blocklog.write_records(stream, ending)
            else:
                with journal.open("wb", buffering=2**17) as stream:
                    write_records(stream, chain(head, self._kept_rows(), rows, ending))
        except BaseException:
            self.staged.discard()
            raise

    def publish(self) -> None:
        if self._is_rewritten:
            self._files.remove_unneeded()
        if self._growing and self._folder != self.final.path:
            self._growing.close()
        self._folder.replace(self.final.path)

    def _records(self) -> tuple[Iterator[bytes], Iterator[bytes], Iterator[bytes]]:
        """The head, the new rows and the ending. Also copies the files that these refer to."""
        run, new, place = self._write.run, self._write.new, self._place
        assert run.start is not None
        self._files.write()
        system = {key for key, series in run.metrics.items() if is_system_metric(key, series)}
        events = lay_out({key.removeprefix(SYSTEM_PREFIX): s for key, s in new.metrics.items() if key in system})
        rows = self._rows({key: series for key, series in new.metrics.items() if key not in system})
        steps = row_steps(rows.step, place.last_step)
        heads = {"_step": steps, "_timestamp": rows.time, "_runtime": rows.time - run.start, run.step_key: rows.step}
        receipt = self._receipt(len(rows), len(events), int(steps[-1]) if len(steps) else place.last_step)
        started = f"{np.datetime64(round(run.start * 1000), 'ms')}Z"
        (self._files.folder / METADATA_FILE).write_text(to_json(metadata_of(run, started)))
        logged = {key: series for key, series in run.metrics.items() if key not in system and len(series)}
        keys = dict.fromkeys([*logged, *(self._media_key(each.key) for each in run.media)])
        # This order is the one that every client from 0.12 on uploads rightly.
        head = chain(
            [
                delimited(messages.HEADER, b""),
                messages.run_record(self._header(receipt, started), resume=any(receipt.before)),
            ],
            map(messages.files_record, [METADATA_FILE, *self._files.sizes]),
            [messages.metric_record(run.step_key), *(messages.metric_record(key, run.step_key) for key in keys)],
        )
        added = chain(history_records(rows, heads, self._write.progress), stats_records(events, self._write.progress))
        return head, added, chain(self._files.records(), self._ending(receipt, logged))

    def _rows(self, metrics: dict[str, Series]) -> Rows:
        """Media join the rows of their steps, as points whose values are JSON."""
        rows = lay_out(metrics)
        if not self._write.new.media:
            return rows
        row_times = dict(zip(rows.step[::-1].tolist(), rows.time[::-1].tolist(), strict=True))
        cells: dict[str, list[tuple[int, float, bytes]]] = {}
        encoder = MediaEncoder(self._write.run, self._place.id, self._files.save)
        for group in logged_together(each for each in self._write.new.media if not self._completes_a_row(each)):
            first, key = group[0], self._media_key(group[0].key)
            time = row_times.setdefault(first.step, first.time)
            value = encoder.encode(group)
            value |= {TIME_KEY: first.time} if first.time != time else {}
            value |= {NAME_KEY: first.key} if first.key != key else {}
            self._last_media[key] = value
            cells.setdefault(key, []).append((first.step, time, to_json(value).encode()))
        metrics = dict(metrics)
        for key, logged in cells.items():
            if numbers := metrics.get(key):
                texts = (to_json(number).encode() for number in numbers.value.tolist())
                logged = [*zip(numbers.step.tolist(), numbers.times.tolist(), texts, strict=True), *logged]
            steps, times, values = zip(*logged, strict=True)
            metrics[key] = Series(np.array(steps, np.int64), np.array(values, object), np.array(times, np.float64))
        return lay_out(metrics)

    def _completes_a_row(self, item: Media) -> bool:
        """Whether the server has the item's row already, and lacks only its files. If so, these are saved."""
        awaited = self._place.awaited_files
        files = files_of(item) if awaited else []
        if not files or not awaited[files[0][0]]:
            return False
        awaited[files[0][0]] -= 1
        for name, file in files:
            self._files.save(name, file)
        return True

    def _media_key(self, key: str) -> str:
        return f"media/{key}" if key in ("", *OWN_ROW_KEYS, self._write.run.step_key) else key

    def _receipt(self, new_rows: int, new_events: int, last_step: int) -> Receipt:
        run, place = self._write.run, self._place
        assert run.start is not None
        sizes = [size for size in {**place.earlier_files, **self._files.sizes}.values() if size]
        rows_before, events_before = place.kept.before if place.kept else (place.rows, place.events)
        return Receipt(
            self._write.mark,
            run.step_key,
            run.start,
            run.start if run.end is None else run.end,
            run.status,
            serial=place.serial,
            source=run.source,
            owner=run.owner,
            parent=self._write.parent or "",
            group=run.group if len(run.group) > GROUP_LENGTH else "",
            tags=split_tags(run.tags)[1],
            params={key: value for key, value in run.params.items() if is_altered(value)},
            summary=run.summary,
            empty_files=self._files.empty_files(),
            kinds={each.path: each.kind for each in run.artifacts if each.kind != "file"},
            versions=self._files.versions(),
            artifacts=self._files.artifacts,
            rows_before=rows_before,
            events_before=events_before,
            rows=place.rows + new_rows,
            events=place.events + new_events,
            files=len(sizes),
            file_bytes=sum(sizes),
            last_step=last_step,
        ).stamped()

    def _header(self, receipt: Receipt, started: str) -> RunHeader:
        run = self._write.run
        # The server dates a run by its upload, so the start is also a column to sort by.
        own: dict[str, Any] = {CONFIG_KEY: {"start": started, "receipt": receipt.text()}}
        own["_wandb"] = {"start_time": run.start, **own_config(run.media)}
        return RunHeader(
            self._place.id,
            self._place.entity,
            self._write.project,
            group=run.group[:GROUP_LENGTH] or receipt.parent,
            commit=run.tags.get(COMMIT_TAG, ""),
            repository=run.tags.get(REPOSITORY_TAG, ""),
            name=run.name,
            notes=run.notes,
            tags=split_tags(run.tags)[0],
            config=own | run.params,
            start=run.start,
        )

    def _kept_rows(self, offset: int = 0) -> Iterator[bytes]:
        if not self._place.kept:
            return
        reader = replace(journal_reader(), offset=offset)
        with self._journal.open("rb") as stream:
            for record in chain.from_iterable(reader.batches(stream)):
                if record.startswith(_ROW_TAGS):
                    yield record
                elif record.startswith(tag(messages.SUMMARY, DELIMITED)):
                    self._keep_media_of(messages.Message(record).message(messages.SUMMARY))
        if reader.damaged or reader.leftover:
            raise DestinationError(f"{self._journal} is damaged; add --replace to write the run again")

    def _keep_media_of(self, summary: messages.Message) -> None:
        earlier: dict[str, Any] = {}
        messages.apply_changes(earlier, summary)
        self._last_media = {key: value for key, value in earlier.items() if at(value, "_type")} | self._last_media

    def _ending(self, receipt: Receipt, metrics: Mapping[str, Series]) -> Iterator[bytes]:
        """A sync derives no summary from the rows, and takes the duration from one place or another."""
        run, runtime = self._write.run, max(receipt.end - receipt.start, 0)
        summary = self._last_media | {key: float(series.value[-1]) for key, series in metrics.items()}
        if metrics:
            last = max(int(series.step[-1]) for series in metrics.values())
            summary |= {run.step_key: last, "_step": receipt.last_step}
        summary |= {key: value for key, value in run.summary.items() if fits_summary(key, value)}
        summary |= {"_timestamp": receipt.end, "_runtime": runtime, "_wandb": {"runtime": round(runtime)}}
        yield from [
            delimited(messages.SUMMARY, messages.updates(summary | {STAMP_KEY: receipt.stamp})),
            messages.exit_record(EXIT_CODES.get(run.status, 0), runtime, running=run.status == "running"),
            delimited(messages.FINAL, b""),
        ]
