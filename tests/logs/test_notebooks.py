import json

import pytest

from tests.logs.reading import curves, read_run, read_runs
from trainlog_export.errors import NoMetricsError

LOOP = "Epoch 1/3, loss: 0.9\nEpoch 2/3, loss: 0.6\nEpoch 3/3, loss: 0.4\n"
CURVE = [(1, 0.9), (2, 0.6), (3, 0.4)]


def printed(text, name="stdout"):
    return {"output_type": "stream", "name": name, "text": text.splitlines(keepends=True)}


def table(*rows, index=False):
    head = "<th></th>" * index + "".join(f"<th>{cell}</th>" for cell in rows[0])
    body = [f"<th>{n}</th>" * index + "".join(f"<td>{cell}</td>" for cell in row) for n, row in enumerate(rows[1:])]
    html = "".join(f"<tr>{row}</tr>\n" for row in (head, *body))
    return {"output_type": "display_data", "data": {"text/html": f'<table class="dataframe">{html}</table>'}}


def notebook(*cells, **metadata):
    code = [{"cell_type": "code", "source": [LOOP], "metadata": metadata, "outputs": outputs} for outputs in cells]
    return json.dumps({"cells": [{"cell_type": "markdown", "source": [LOOP]}, *code]})


def test_each_training_is_a_run_and_scores_are_none():
    cells = [printed(LOOP)], [printed("Accuracy: 0.8\nAccuracy: 0.7\n")], [printed(LOOP.replace("0.9", "0.8"))]
    assert [curves(run)["loss"] for run in read_runs(notebook(*cells), "a.ipynb")] == [CURVE, [(1, 0.8), *CURVE[1:]]]


def test_the_trainers_table():
    rows = ("Step", "Training Loss", "Validation Loss"), (50, "No log", 1.75), (100, 1.5, 1.25)
    run = read_run(notebook([table(*rows)]), "a.ipynb")
    assert curves(run) == {"Training Loss": [(100, 1.5)], "Validation Loss": [(50, 1.75), (100, 1.25)]}


def test_an_earlier_state_of_a_table_is_no_run_of_its_own():
    rows = ("Step", "Training Loss"), *CURVE
    assert curves(read_run(notebook([table(*rows[:3]), table(*rows)]), "a.ipynb")) == {"Training Loss": CURVE}


def test_a_data_frame_counts_only_if_nothing_else_shows_the_training():
    frame = table(("epoch", "loss"), *CURVE, index=True)
    assert curves(read_run(notebook([printed(LOOP)], [frame]), "a.ipynb"))["loss"] == CURVE
    assert curves(read_run(notebook([frame]), "a.ipynb"))["loss"] == CURVE


def test_an_interrupted_cell_with_its_times():
    outputs = [printed(LOOP), {"output_type": "error", "ename": "KeyboardInterrupt"}]
    run = read_run(notebook(outputs, executionInfo={"timestamp": 1700000060000, "elapsed": 60000}), "a.ipynb")
    assert (run.status, run.start, run.end) == ("killed", 1700000000, 1700000060)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (notebook([]), "no training"),
        (notebook([table(("age", "fare"), (22, 7.25), (38, 71.3), index=True)]), "no training"),
        (notebook([printed(LOOP)])[:-9], "not valid JSON"),
        ('{"cells": [{"outputs": [7, {"data": 3}]}, 4]}', "no training"),
    ],
    ids=range(4),
)
def test_other_notebooks_are_refused(content, cause):
    with pytest.raises(NoMetricsError, match=cause):
        read_run(content, "a.ipynb")


def test_a_printed_data_frame_is_no_training():
    frame = "".join(f"{n}  0.{n}5  1.{7 * n % 10}\n" for n in range(5))
    assert len(read_runs(notebook([printed(frame)], [printed(LOOP)]), "a.ipynb")) == 1


def test_a_few_points_at_an_interval_are_a_training_under_any_name():
    text = "".join(f"step {n}00: D=0.{n}5\n" for n in range(5))
    assert read_run(notebook([printed(text)]), "a.ipynb").points == 5


def test_what_rich_printed_is_read():
    lines = [{"text/html": f"<pre>{line}</pre>", "text/plain": line} for line in LOOP.splitlines(keepends=True)]
    outputs = [{"output_type": "display_data", "data": data} for data in lines]
    assert curves(read_run(notebook(outputs), "a.ipynb"))["loss"] == CURVE
