"""Writes offline runs with the real SDK under the working folder; run as a script."""

from pathlib import Path

import numpy as np
import wandb


def start(run_id, **settings):
    settings = wandb.Settings(console="off", disable_git=True, silent=True, **settings)
    described = {"name": run_id, "tags": ["label", "k=v"], "notes": "notes", "group": "group", "job_type": "train"}
    return wandb.init(mode="offline", id=run_id, project="p", config={"lr": 1e-5}, settings=settings, **described)


def everything(run):
    run.define_metric("*", step_metric="train/global_step")
    run.define_metric("val/*", step_metric="round")
    run.define_metric("val/acc", step_metric="round", summary="max")
    pixels = np.zeros((2, 2, 3), np.uint8)
    run.log({"train/global_step": 100, "loss": 0.5, "deep": {"er": 1}, "flag": True, "list": [1], "said": "hello"})
    run.log({"train/global_step": 200, "loss": float("nan"), "one": wandb.Image(pixels, caption="black")})
    run.log({"round": 1, "val/acc": 0.9, "many": [wandb.Image(pixels + 1), wandb.Image(pixels + 2)]})
    run.log({"round": 2, "val/acc": 0.8, "table": wandb.Table(columns=["a"], data=[[1]])})
    run.log({"train/global_step": 300, "loss": -2, "weights": wandb.Histogram([1, 2, 3], num_bins=2)})
    run.config.update({"late": {"n": 2**53 + 1}})
    run.summary["best"] = 3


run = start("all")
everything(run)
Path("model.txt").write_text("weights")
run.save("model.txt")
model = wandb.Artifact("model", "model")
model.add_file("model.txt")
model.add_reference(Path(__file__).as_uri())
run.log_artifact(model)
run.finish(3)

run = start("typed", x_history_value_encoding_typed=True, x_history_value_encoding_json=False)
everything(run)
run.finish()

for first in (0, 2):
    run = start("resumed")
    for step in (first, first + 1):
        run.log({"loss": step, "epoch": step / 2}, step=step)
    run.finish()

for first in (0, 2):
    run = start("jobs")
    for loss in (first, first + 1):
        run.log({"loss": loss})
    run.finish()

run = start("long")
run.define_metric("loss", step_metric="epoch")
for epoch in range(600):
    run.log({"loss": epoch, "epoch": epoch + 1})
run.finish()
