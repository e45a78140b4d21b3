"""Uploads run folders with the real client, and asks the server what arrived."""

from __future__ import annotations

import logging
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import compress

from ..local.folders import RunFolder
from .project import ListedRun, Project
from .sync import sync

log = logging.getLogger(__name__)

_REQUESTS_AT_ONCE = 5
_AGAIN = "run the same command again to send the rest"
# A server may take a while to count the rows that it has accepted.
_WAITS = (0.5, 1, 2, 4, 8, 15, 30)
_WAITS_AFTER_ERRORS = (0.5,)


def address_of(project: Project) -> str:
    return f"{project.client.account.shown_url}/{project.entity}/{project.name}"


def upload(project: Project, folders: Sequence[RunFolder]) -> tuple[dict[str, ListedRun], dict[str, str]]:
    """Returns the runs as they are now, and the reason for each id that did not arrive."""
    described = {folder.id: folder.read() for folder in folders}
    receipts = {run_id: receipt for run_id, (_, receipt) in described.items()}
    runs, reasons = project.runs({"$in": list(receipts)}), {}
    # The client would go on retrying a deleted id, so new runs are opened here.
    absent = [run_id for run_id in receipts if run_id not in runs]
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        deleted = set(compress(absent, pool.map(lambda run_id: project.refuses(described[run_id][0]), absent)))
    for folder in folders:
        if folder.id in deleted:
            folder.close(address_of(project))
            reasons[folder.id] = "it was deleted in W&B, which never takes an id again; add --replace for a new copy"
        elif counts_of(runs.get(folder.id)) != receipts[folder.id].before:  # the client appends to whatever is there
            folder.close()
            reasons[folder.id] = f"the run changed on the server meanwhile; {_AGAIN}"
        else:
            folder.begin_upload()
    waiting = {folder.id: folder for folder in folders if folder.id not in reasons}
    errors = sync(project.client.account, [folder.path for folder in waiting.values()]) if waiting else []

    for seconds in (0, *(_WAITS_AFTER_ERRORS if errors else _WAITS)):
        if not waiting:
            break
        if seconds > 1:
            log.warning("waiting for W&B to confirm the upload (runs left: %d)", len(waiting))
        time.sleep(seconds)
        runs |= project.runs({"$in": list(waiting)})
        for run_id in waiting.keys() & runs.keys():
            run, receipt = runs[run_id], receipts[run_id]
            if run.receipt and run.receipt.stamp == receipt.stamp and project.has_all_of(run):
                waiting.pop(run_id).close(address_of(project))
                if run.counts[0] > receipt.rows:
                    reasons[run_id] = "something else added rows during the upload; add --replace to write it anew"

    for run_id, folder in waiting.items():
        arrived, receipt = counts_of(runs.get(run_id)), receipts[run_id]
        if errors and arrived == receipt.before:
            folder.reopen()
        cause = next((error for error in errors if run_id in error), errors[0] if errors else "no error was given")
        # The client's own advice, to sync again, would double rows.
        cause = cause.partition(" Some run data")[0]
        reasons[run_id] = (
            f"W&B has not confirmed the upload, with {arrived[0]:,} of {receipt.rows:,} rows ({cause}); {_AGAIN}"
        )
    return runs, reasons


def counts_of(run: ListedRun | None) -> tuple[int, int]:
    return run.counts if run else (0, 0)
