"""Ways of writing a record. Each `@` is a value of the metric at that place in the list."""

import pytest

from tests.logs.console.parsing import parse_one
from tests.logs.reading import curves, read_run

EPOCHS = range(1, 26)

RECORDS = {
    "Epoch {n} Train loss: @Val loss: @": ["Train loss", "Val loss"],
    "Epoch {n} P/R/F1: @/@/@": ["P", "R", "F1"],
    "Epoch {n} loss: @ / @": ["loss/0", "loss/1"],
    "Epoch {n}: @ train loss, @ val loss": ["train loss", "val loss"],
    "Epoch {n}, test error of the model @ %": ["test error of the model"],
    "Epoch {n} total loss of @ with accuracy of @": ["total loss", "accuracy"],
    "Epoch {n} accuracy (IoU=0.7): @": ["accuracy (IoU=0.7)"],
    "Epoch {n} Losses {{'ner': @}}": ["Losses/ner"],
    "epoch={n} loss=@ split=train\nepoch={n} loss=@ split=val": ["train/loss", "val/loss"],
    "loss after {n} epochs: @": ["loss"],
    "Eval Epoch num {n} | val loss @": ["val loss"],
    "ep{n:03} loss [[@]]": ["loss"],
    "E{n:2}/25 | Loss:@": ["Loss"],
    "Saving model (epoch = {n}, loss = @)": ["loss"],
    "Epoch {n}/25\n8/8 - 1s - loss: @\nauc: @ - val_auc: @": ["loss", "auc", "val_auc"],
    "Epoch   Train Loss   Time\n{n}       @       @   s": ["Train Loss", "Time"],
    "| Epoch | Loss | Acc | Saved |\n| {n} / 25 | **@** | @ | Yes |": ["Loss", "Acc"],
    "Epoch  loss  acc\nClass  P  R\n{n}  @  @": ["loss", "acc"],
}


def value(epoch, place):
    return round(place + 0.01 + 1 / epoch, 3)


def log_of(record):
    pieces = record.split("@")
    return "".join(
        "".join(piece.format(n=n) + f"{value(n, at)}" for at, piece in enumerate(pieces[:-1]))
        + pieces[-1].format()
        + "\n"
        for n in EPOCHS
    )


@pytest.mark.parametrize("record", RECORDS)
def test_a_record_gives_its_curves_and_no_others(record):
    found = curves(parse_one(log_of(record)))
    found.pop("epoch", None)
    assert found == {name: [(n, value(n, at)) for n in EPOCHS] for at, name in enumerate(RECORDS[record])}


def test_a_record_with_a_remark_keeps_its_step():
    remark = " > saved as the best model!"
    text = "".join(f"{n} loss={value(n, 0)}{remark * (n in (1, 2, 5, 13))}\n" for n in EPOCHS)
    assert curves(parse_one(text)) == {"loss": [(n, value(n, 0)) for n in EPOCHS]}


def test_a_counter_is_found_beside_one_that_never_moves():
    assert parse_one(log_of("Pass={n} Batch=50 cost=@")).metrics["cost"].step.tolist() == list(EPOCHS)


@pytest.mark.parametrize("description", ["Epoch {n}", "loop"])
def test_each_finished_bar_is_a_point_though_a_value_stays(description):
    run = parse_one(log_of(description + ": 100%|#| 8/8 [00:01<00:00, 8.0it/s, acc=0.5, loss=@]"))
    assert run.metrics["acc"].step.tolist() == [8 * n for n in EPOCHS]


def test_a_stray_line_leaves_the_epochs_as_steps():
    run = parse_one(log_of("Epoch {n}\nlr: 0.{n}1\nlr: 0.{n}2\nloss: @"))
    assert run.metrics["loss"].step.tolist() == list(EPOCHS)


def test_the_settings_of_later_launches_are_no_points():
    dump = "".join(f"{name}: 0.5\n" for name in ("lr", "momentum", "dropout", "gamma", "decay", "ratio", "noise"))
    run = parse_one(("epoch: 0\n" + dump) * 3 + log_of("Epoch {n} loss @"))
    assert (list(run.metrics), run.params["momentum"]) == (["loss", "epoch"], 0.5)


def test_a_document_that_is_named_as_a_log_is_one():
    assert parse_one("# Run\n\n```\n" + log_of("step {n} loss @"), name="training_log.md").points == len(EPOCHS)


def test_results_stay_at_the_end_after_a_line_that_quotes_an_epoch():
    run = parse_one(log_of("Epoch {n} loss @") + "Lowest RMSE: 0.5 (Epoch 4)\nTest MAE: 0.25\n")
    assert curves(run)["Test MAE"] == [(25, 0.25)]


def test_a_table_of_scores_does_not_hide_the_training_above_it():
    scores = "  precision  recall  support\n" + "".join(f"{n}  0.{n}1  0.{n}2  10\n" for n in range(6))
    assert len(read_run("".join(log_of("Epoch {n} loss @").splitlines(True)[:5]) + scores).metrics["loss"]) == 5


def test_a_log_that_begins_inside_a_box_has_its_names():
    box = "| rollout/ | |\n|  ep_rew_mean | @ |\n| time/ | |\n|  total_timesteps | {n} |\n|  fps | @ |\n--------"
    found = curves(parse_one(log_of(box).partition("\n")[2]))
    assert found["rollout/ep_rew_mean"] == [(n, value(n, 0)) for n in EPOCHS]
