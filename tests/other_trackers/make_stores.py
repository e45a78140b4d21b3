"""Has a tracker's SDK write the store in stores/NAME. CI runs no SDK.

Some of them call out by default, so run this in an empty folder and without a network, with that SDK installed:

    unshare -n python make_stores.py NAME [STEPS]
"""

import math
import os
import platform
import sys
import wave
from pathlib import Path

import numpy as np
from PIL import Image

STEPS = int(sys.argv[2]) if sys.argv[2:] else 5
PARAMS = {"lr": 0.01, "model": {"depth": 4, "sizes": [8, 16]}, "optimizer": "adam"}
PICTURE = Image.new("RGB", (3, 2), "red")


def training():
    """(step, epoch, training loss, validation loss or None)"""
    print("loss: 0.50 at step 10")
    print("loss: 0.33 at step 20", flush=True)
    return [(10 * n, n // 2, 1 / (n + 1), None if n % 2 else 2 / (n + 1)) for n in range(1, STEPS + 1)]


def files():
    Path("notes.txt").write_text("hello")
    PICTURE.save("picture.png")
    with wave.open("sound.wav", "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(16))


def aim():
    from aim import Audio, Distribution, Run, Text
    from aim import Image as Picture

    for name in ("tiny", "killed"):
        run = Run(repo="store", experiment="demo", system_tracking_interval=None, capture_terminal_logs=True)
        run.name, run.description = name, "A note"
        run.add_tag("baseline")
        run["hparams"] = PARAMS
        run["__system_params"] = {"env_variables": {"PRIVATE": "not a param"}}
        for step, epoch, loss, val_loss in training():
            run.track(loss, "loss", step, epoch, context={"subset": "train"})
            if val_loss:
                run.track(val_loss, "loss", step, epoch, context={"subset": "val"})
        run.track(math.nan, "odd", 254)
        run.track(3, "odd", 255)
        if name == "killed":
            os._exit(0)
        run.track(12.5, "__system__cpu", 0)
        run.track([Picture(PICTURE, "red"), Picture(PICTURE)], "picture", 10)
        run.track(Text("some words"), "text", 10)
        run.track(Distribution([1, 2, 2, 3], 2), "weights", 10)
        run.track(Audio("sound.wav", "wav"), "sound", 10)
        run.log_info("a message")
        run._system_resource_tracker._store_buffered_logs()
        run.close()


def clearml():
    os.environ["CLEARML_CACHE_DIR"] = str(Path("store").resolve())
    from clearml import Task

    Task.set_offline(True)
    task = Task.init(
        "demo",
        "tiny",
        tags=["baseline"],
        auto_connect_frameworks={"detect_repository": False},
        auto_resource_monitoring=False,
    )
    task.connect(PARAMS)
    task.connect_configuration({"depth": 4}, "network")
    task.set_comment("A note")
    logger = task.get_logger()
    for step, _, loss, val_loss in training():
        logger.report_scalar("loss", "train", loss, step)
        if val_loss:
            logger.report_scalar("loss", "val", val_loss, step)
    logger.report_scalar(":monitor:machine", "cpu_usage", 12.5, 30)
    logger.report_single_value("best", 0.75)
    logger.report_image("picture", "red", 10, "picture.png")
    logger.report_media("sound", "quiet", 10, "sound.wav")
    logger.report_table("table", "scores", 10, [["a", "b"], [1, "x"]])
    logger.report_histogram("weights", "layer", [1, 3], 10)
    task.upload_artifact("notes", "notes.txt", wait_on_upload=True)
    task.close()


def comet():
    os.environ["COMET_ERROR_TRACKING_ENABLE"] = "false"
    from comet_ml import OfflineExperiment

    off = dict.fromkeys(["log_env_details", "log_code", "log_git_metadata", "log_git_patch", "log_graph"], False)
    run = OfflineExperiment("demo", "team", offline_directory="store", auto_output_logging="simple", **off)
    run.set_name("tiny")
    run.add_tag("baseline")
    run.log_parameters(PARAMS)
    run.log_other("best", 0.75)
    for step, epoch, loss, val_loss in training():
        with run.train():
            run.log_metric("loss", loss, step, epoch)
        if val_loss:
            with run.validate():
                run.log_metric("loss", val_loss, step, epoch)
    run.log_metric("odd", math.nan, 254)
    run.log_metric("odd", 3, 255)
    run.log_image("picture.png", "picture", step=10)
    run.log_audio("sound.wav", step=10)
    run.log_text("some words", 10)
    run.log_histogram_3d([1, 2, 2, 3], "weights", 10)
    run.log_table("table.csv", [[1, "x"]], ["a", "b"])
    run.log_asset("notes.txt")
    run.log_model("net", "notes.txt")
    run.log_html("<b>bold</b>")
    run.end()


def dvclive():
    os.environ |= {"DVC_NO_ANALYTICS": "1", "DVC_STUDIO_OFFLINE": "true"}
    from dvclive import Live

    with Live("store/tiny/dvclive", save_dvc_exp=False, dvcyaml="store/tiny/dvc.yaml") as live:
        live.log_params(PARAMS)
        for live.step, epoch, loss, val_loss in training():
            live.log_metric("train/loss", loss, timestamp=True)
            live.log_metric("epoch", epoch)
            if val_loss:
                live.log_metric("val/loss", val_loss)
        live.log_metric("odd", math.nan)
        live.log_metric("best", 0.75, plot=False)
        live.log_image("picture.png", PICTURE)
        live.log_image("samples/10.png", PICTURE)
        live.log_plot("table", [{"a": 1, "b": "x"}], "a", "b")


def neptune():
    from neptune import init_run
    from neptune.types import File

    off = dict.fromkeys(["capture_hardware_metrics", "capture_traceback", "git_ref"], False)
    run = init_run(mode="offline", name="tiny", description="A note", tags=["baseline", "gone"], source_files=[], **off)
    run["sys/tags"].remove("gone")
    run["parameters"] = {**PARAMS, "model": {"depth": 4}}
    run["train/loss"].append(99)
    run["train/loss"].clear()
    for step, _, loss, val_loss in training():
        run["train/loss"].append(loss, step=step)
        if val_loss:
            run["val/loss"].append(val_loss)
    run["halves"].extend([1, 2, 3], steps=[0.5, 1, 1.5])
    run["monitoring/cpu"].append(12.5)
    run["picture"].append(File.as_image(PICTURE), description="red")
    run["text"].append("some words")
    run["notes"].upload(File.from_content("hello"))
    run["weights"].upload("notes.txt")
    run["scratch"] = 1
    del run["scratch"]
    run.stop()
    Path("store").mkdir()
    Path(".neptune").rename("store/.neptune")


def sacred():
    from sacred import SETTINGS, Experiment
    from sacred.observers import FileStorageObserver

    SETTINGS.HOST_INFO.update(INCLUDE_GPU_INFO=False, INCLUDE_CPU_INFO=False)
    experiment = Experiment("demo", save_git_info=False, interactive=True)
    experiment.observers.append(FileStorageObserver("store/tiny"))
    experiment.add_config(PARAMS | {"seed": 1})

    @experiment.main
    def main(_run):
        for step, _, loss, val_loss in training():
            _run.log_scalar("train.loss", loss, step)
            if val_loss:
                _run.info.setdefault("val_loss", []).append(np.float64(val_loss))
                _run.info.setdefault("val_loss_T", []).append(step)
        _run.log_scalar("odd", math.nan, 254)
        _run.info["best"] = np.float32(0.75)
        _run.add_artifact("notes.txt")
        return 0.5

    experiment.run(meta_info={"comment": "A note", "tags": ["baseline"]})


def swanlab():
    import swanlab

    version, options = tuple(map(int, swanlab.__version__.split(".")[:2])), {"mode": "local"}
    if version >= (0, 8):
        probe = dict.fromkeys(["hardware", "runtime", "requirements", "git", "swanlab", "monitor"], False)
        options = {"mode": "offline", "tags": ["baseline"], "settings": swanlab.Settings(probe=probe)}
    elif version >= (0, 6):
        off = dict.fromkeys(["metadata_collect", "requirements_collect", "hardware_monitor"], False)
        options |= {"tags": ["baseline"], "settings": swanlab.Settings(**off)}
    swanlab.init(project="demo", experiment_name="tiny", description="A note", config=PARAMS, logdir="store", **options)
    for step, _, loss, val_loss in training():
        swanlab.log({"train/loss": loss} | ({"val/loss": val_loss} if val_loss else {}), step=step)
    swanlab.log({"odd": 3}, step=254)
    swanlab.log({"odd": math.nan}, step=255)
    swanlab.log({"picture": swanlab.Image(PICTURE, caption="red"), "text": swanlab.Text("some words")}, step=10)
    if version >= (0, 8):
        swanlab.log({"sound": swanlab.Audio("sound.wav"), "weights": swanlab.Histogram([1, 2, 2, 3])}, step=10)
        swanlab.save("notes.txt")
    swanlab.finish()


def trackio():
    os.environ |= {"HF_HUB_OFFLINE": "1", "TRACKIO_DIR": str(Path("store").resolve())}
    import trackio
    from trackio.sqlite_storage import SQLiteStorage

    trackio.init("demo", "tiny", "sweep", config=PARAMS, auto_log_gpu=False, auto_log_cpu=False, capture_console=True)
    for step, epoch, loss, val_loss in training():
        trackio.log({"train/loss": loss, "epoch": epoch} | ({"val/loss": val_loss} if val_loss else {}), step)
    trackio.log({"odd": math.nan}, 254)
    trackio.log({"odd": -math.inf, "run_name": 3}, 255)
    table = trackio.Table(["a", "b"], [[1, "x"]])
    trackio.log({"picture": trackio.Image(PICTURE, "red"), "sound": trackio.Audio("sound.wav"), "table": table}, 10)
    trackio.log({"weights": trackio.Histogram([1, 2, 2, 3], num_bins=2), "text": trackio.Markdown("some words")}, 10)
    trackio.log_system({"cpu": 12.5})
    trackio.save("notes.txt")
    trackio.log_artifact("notes.txt", "net", "model", ["best"])
    trackio.alert("Slow", "It takes long")
    trackio.finish()
    SQLiteStorage.export_to_parquet()


if __name__ == "__main__":
    platform.platform = lambda *arguments, **options: "Linux"
    files()
    globals()[sys.argv[1]]()
