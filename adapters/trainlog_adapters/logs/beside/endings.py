"""How a job ended, where its log does not say."""

from trainlog_export.files import File
from trainlog_export.model import STOPPED_TAG, Run

from ..patterns import regex
from .neighbours import Neighbours
from .results import planned_steps

_OUTPUT = regex(r"\.(?:out|log|o(\d+))$")
_PLANNED_EPOCHS = ("epochs", "num_epochs", "n_epochs", "max_epochs")
_TAIL_BYTES = 16 * 1024
_SAME_MOMENT_SECONDS = 5


def add_status(run: Run, log: File, folder: Neighbours) -> None:
    """A scheduler may keep the errors of `job.out` in `job.err`. One that the log outlived did not end the job."""
    if not (output := _OUTPUT.search(log.path.name)):
        return
    name = log.path.name[: output.start()] + (f".e{output[1]}" if output[1] else ".err")
    for _, errors in folder.files([name]):
        if errors.modified + _SAME_MOMENT_SECONDS >= log.modified:
            from ..console.scan.events import Events
            from ..console.scan.lines import Block

            with errors.open() as stream:
                stream.seek(max(errors.size - _TAIL_BYTES, 0))
                lines = stream.read(_TAIL_BYTES).decode(errors="replace").splitlines()
            events = Events()
            events.find_endings(Block(list(range(len(lines))), lines))
            if events.endings:
                run.status = "killed" if "killed" in events.endings.values() else "failed"


def add_stopping_place(run: Run) -> None:
    """For a run that stops short of the total in its settings."""
    step, steps = run.tags.get("global_step", ""), planned_steps(run)
    if step.isdigit() and steps:
        if int(step) < steps and "train_runtime" not in run.metrics:
            run.tags[STOPPED_TAG] = f"step {step} of {steps}"
        return
    epochs = next((run.params[name] for name in _PLANNED_EPOCHS if type(run.params.get(name)) is int), 0)
    if (counted := run.metrics.get("epoch")) and (last := counted.value[-1] + (counted.value[0] == 0)) < epochs:
        run.tags.setdefault(STOPPED_TAG, f"epoch {last:g} of {epochs}")
