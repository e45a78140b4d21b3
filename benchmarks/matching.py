"""How time and memory grow with the number of runs that are hard to tell apart."""

import json

from .inputs import records
from .measure import header, row
from .stores import empty_store


def write_sweep(folder, runs, steps, first_seed=0):
    """Runs of one name that share their first row."""
    for seed in range(first_seed, first_seed + runs):
        rows = [{"step": 0, "loss": 2.5}, *records(steps, seed, ["loss", "reward"])]
        path = folder / f"trial{seed}x" / "bert" / "metrics.jsonl"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(json.dumps(each) + "\n" for each in rows))
    return folder


def run(scratch, scale, only):
    sizes = round(200 * scale), round(2000 * scale)
    jobs = {}
    for runs in sizes:
        first, second = scratch / f"first{runs}", scratch / f"second{runs}"
        with empty_store("TensorBoard") as store:
            sources = {
                "Runs of one name that share a first row": lambda: write_sweep(first, runs, 20),  # noqa: B023
                "The same again": lambda: first,  # noqa: B023
                "All have grown": lambda: write_sweep(first, runs, 30),  # noqa: B023
                "A second such sweep": lambda: write_sweep(second, runs, 20, runs),  # noqa: B023
                "The first after a move": lambda: first.rename(scratch / f"moved{runs}"),  # noqa: B023
            }
            for title, source in sources.items():
                jobs.setdefault(title, []).append(store.export(source()))
    header("Job -> TensorBoard", *(f"{runs:,} runs, s" for runs in sizes), "Ratio", "Peak MB")
    for title, (few, many) in jobs.items():
        times = f"{few.seconds:.2f}", f"{many.seconds:.2f}", f"{many.seconds / few.seconds:.1f}x"
        row(title, *times, f"{few.megabytes:.0f} and {many.megabytes:.0f}")
