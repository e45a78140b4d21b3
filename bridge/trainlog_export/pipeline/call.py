"""One call of `export` or `read`: search, survey, gather into tasks, export."""

import logging
import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial

from .. import registry
from ..copying import replace
from ..discover.entry import Entry
from ..discover.search import Finder, Findings, nothing_found
from ..errors import UsageError
from ..files import to_path
from ..options import Options
from ..results import PassedOver, Report, Result
from ..rules import Rules
from ..sink import Sink
from .batches import Batch, Problem, batches
from .delivery import Delivery
from .rules_file import check_free, write_rules
from .survey import Spool, Surveyed, survey_all
from .workers import Workers, is_on_this_machine


@dataclass
class Listener:
    """Hears of a call as it goes: the size of the work, each part of it that is done, and each result."""

    begin: Callable[[int], object] = lambda size: None
    progress: Callable[[float], object] = lambda size: None
    result: Callable[[Result], object] = lambda result: None


class Call(ExitStack):
    def __init__(self, sources: Iterable[str], options: Options, listener: Listener, executor: Executor | None) -> None:
        super().__init__()
        self.rules, self._layout = Rules(options), options.layout
        self.options = options = replace(options, rules=None, layout=None, skip=[])
        self.listener = listener
        if options.write_rules:
            check_free(options.write_rules)
        self._finder = self.enter_context(closing(Finder(sources, options)))
        self.sink = self.enter_context(closing(registry.open_sink(options.to, options.target))) if options.to else None
        self._spool = self.enter_context(closing(Spool()))
        jobs = 1 if options.follow else options.jobs
        self._workers = self.enter_context(closing(Workers(executor, jobs, listener.progress)))
        self.delivery = Delivery(options, self.sink, self.rules, self._spool, self._workers)
        self.report = Report(destination=self.sink.address if self.sink else None)
        if executor and self.sink and not self.sink.shared and not is_on_this_machine(executor):
            raise UsageError(
                f"workers on other machines cannot share {self.sink.address}: each would write to its own disk. "
                "Export to a server or a bucket, or use --jobs."
            )

    def run_once(self) -> None:
        findings = self.find()
        found = batches(findings.entries, self.options, self.rules)
        self.listener.begin((2 + self._needs_preview) * sum(batch.size for batch in found))
        for outcome in findings.problems:
            self.record(outcome)
        surveyed = self.surveyed(found)
        # What belongs to no run may refer to runs, so it comes after them, and is undone before them.
        if self.options.undo:
            self.export_assets(findings, partial(self._preview, surveyed))
        with closing(self.delivery.export(surveyed)) as outcomes:
            for outcome in outcomes:
                self.record(outcome)
        found_at = {entry.item.address: index for index, entry in enumerate(findings.entries)}
        self.report.results.sort(key=lambda result: found_at.get(result.source, -1))
        if not self.options.undo:
            self.export_assets(findings)
        any_found = bool(self.report.results) or any(each.kind != "other" for each in self.report.assets)
        for result in list(nothing_found(findings, self.report.passed_over, any_found, self.options)):
            self.record(result)
        for rule in self.rules.unused() if not (self.options.runs or self.options.since) else ():
            logging.getLogger(__name__).warning("warning: %s matches no run", rule)
        if self.options.write_rules:
            write_rules(self.options.write_rules, self.report.results, findings.entries, self._layout)

    def export_assets(self, findings: Findings, preview: Callable[[], list[Result]] = list) -> None:
        results = preview() if self.options.undo else self.report.results
        runs, self.report.assets = [each for each in results if each.kind == "run"], []
        has_versions = any(each.artifact_versions for each in runs)
        if not (has_versions or self.options.undo or any([*findings.assets.values(), *findings.left_behind.values()])):
            return
        from .asset_sources import export_assets  # most calls have none, and start sooner without it

        with ExitStack() as held:
            for result in export_assets(
                findings, runs, self.delivery.exporter, partial(self.delivery.lock, held), preview
            ):
                self.report.assets.append(result)
                self.listener.result(result) if result.ok else self.record(result)

    @property
    def _needs_preview(self) -> bool:
        return bool(self.options.undo and self.sink and type(self.sink).assets is not Sink.assets)

    def _preview(self, surveyed: Sequence[Surveyed]) -> list[Result]:
        """What `--undo` would do to the runs, if the destination has assets that need to know."""
        outcomes = self.delivery.as_dry_run().export(surveyed) if self._needs_preview else ()
        return [each for each in outcomes if isinstance(each, Result)]

    def record(self, outcome: Problem) -> None:
        if isinstance(outcome, PassedOver):
            self.report.passed_over.append(outcome)
        else:
            self.report.results.append(outcome)
            self.listener.result(outcome)

    def find(self) -> Findings:
        findings = self._finder.find()
        own = {entry.item.address: entry.argument for entry in findings.entries if self._is_own_output(entry)}
        findings.entries = [entry for entry in findings.entries if entry.item.address not in own]
        for address, argument in own.items():
            del findings.addresses[argument][address]
        self.report.skipped = findings.skipped
        return findings

    def _is_own_output(self, entry: Entry) -> bool:
        """Whether a search of a folder came upon what we wrote to a destination inside it."""
        store, item = self.sink and self.sink.path, entry.item
        if not store or not item.mark or "://" in entry.argument or entry.scratch:
            return False
        root, address = to_path(entry.argument), item.address.removeprefix("sqlite:///")
        is_in_store = address == str(store) or address.startswith((f"{store}{os.sep}", f"{store}#"))
        return root != store and store.is_relative_to(root) and is_in_store

    def surveyed(self, found: Sequence[Batch]) -> list[Surveyed]:
        return survey_all(found, self._workers, self._spool)

    def finish_report(self) -> Report:
        stored = self.report.results or self.report.assets
        projects = dict.fromkeys(r.project for r in stored if r.id and r.project is not None)
        self.report.how_to_view = self.sink.how_to_view(list(projects)) if self.sink and projects else ()
        return self.report
