"""The frameworks whose console text is known."""

from dataclasses import replace

from ..dialects.frameworks import keras_names, ultralytics_names
from ..dialects.hugging_face import STEP_KEY, add_times, live_names
from ..dialects.openmmlab import mmcv_names, mmengine_names
from .dialect import NOT_METRICS, ConsoleDialect, charted_as

GENERAL = ConsoleDialect(name="console")

_TRAINER_DICT = r"\{'(?:loss|\w*_loss|eval_[^']*|train_runtime)': '?#"
_MEGATRON_ITERATION = r"iteration\s+#/\s*# \|"
_MEGATRON_VALIDATION = r"(?:valid|test)[\w-]{0,50} (?:loss|results) at [^|]{0,100}\|"
_FAIRSEQ_JSON = r'\{"epoch": #, '
_DARKNET_ITERATION = r"^ ?#: #, # avg(?: loss)?, # rate, # seconds"
_MMLAB_FIELDS = r"\s+\[\s*#(?:\]\[\s*#)?/#\]\s+\S*lr\S*: #.{0,300}eta: .{0,100}data_time: "

_YOLO_5_NAMES = r"'metrics/precision'\1'metrics/recall'\2'metrics/mAP_0.5'\3'metrics/mAP_0.5:0.95'"


def _yolo_names(task: str) -> str:
    return (
        rf"'metrics/precision({task})'\1'metrics/recall({task})'\2'metrics/mAP50({task})'\3'metrics/mAP50-95({task})'"
    )


_MMENGINE = ConsoleDialect(
    name="mmengine_log",
    sign=rf"\b(?:Epoch|Iter)\((?:train\){_MMLAB_FIELDS}|test\)\s+\[\s*#/#\].{{0,5000}}data_time: )",
    lines=r"\b(?:Epoch|Iter)(?:\((?:train|val|test)\))?\s+\[\s*#",
    rewrites=(
        (r"^.*\((?:val|test)\).*\beta: .*", ""),
        (r"^.*?Epoch\((?:val|test)\)\s+(\[#\])\[[^\]]*\]", r"Epoch \1 |"),
        (r"^.*?(?:Epoch|Iter)\((?:val|test)\)\s+\[[^\]]*\]", "|"),
        (r"\(train\)", ""),
        (r"_copypaste: [^,]*", ""),
    ),
    prefixes=((r"\((val|test)\)", r"\1/"),),
    live=mmengine_names,
)

DIALECTS = (
    GENERAL,
    ConsoleDialect(
        name="hf_console",
        sign=_TRAINER_DICT + r"[^{]{0,5000}?'(?:epoch|learning_rate|\w+_samples_per_second)': ",
        lines=rf"{_TRAINER_DICT}|\{{'[^{{]{{0,5000}}?', 'epoch': |\{{'[^{{]{{0,5000}}?, 'epoch': '?#",
        rewrites=(
            (r"^.*\bTrainOutput\(.*", ""),
            (r"^.*?(?=\{')", ""),
            (r"'global_step/max_steps'", "'global_step'"),
            (r"\}.*", ""),
        ),
        step=("global_step", "step"),
        clock=(),
        elapsed=("elapsed_time",),
        ignore="percentage|remaining_time",
        closing="train_runtime",
        steps_in_bar=True,
        live=live_names,
        complete=add_times,
        step_key=STEP_KEY,
    ),
    ConsoleDialect(
        name="keras_console",
        sign=r"(?:#/(?:# (?:\[[=>.]+\] -|━+|-)|Unknown(?: -)?) (?:ETA: )?#s?|^(?: - )?#s)"
        r"(?:(?: -)? #[mu]?s/\w+)? - [\w/]+: #",
        rewrites=(
            (r"^.*(?:ETA: |/Unknown ).*", ""),
            (r" - #[mu]?s/(?:epoch|step|sample)\b", ""),
            (r"^(?:.*?(#/#) )?.*?(?<!\S)(?<!: )(#)s?(?: #[mu]?s/\w+)?(?= - \S+: #)", r"batch \1, duration: \2"),
        ),
        ignore=f"{NOT_METRICS}|duration",
        pace={"duration": 1},
        live=keras_names,
        afterwards="evaluate",
    ),
    ConsoleDialect(
        name="megatron",
        sign=_MEGATRON_ITERATION + r".{0,500}elapsed time per iteration",
        lines=f"{_MEGATRON_ITERATION}|{_MEGATRON_VALIDATION}",
        rewrites=((r"^.*?(?:loss|results) at (iteration #)?[^|]*", r"\1"),),
        prefixes=(
            (r"on test set|for test data|test (?:loss|results) at", "test/"),
            (r"\b((?:valid|test)[_-][\w-]{1,50}) loss at", r"\1/"),
            (_MEGATRON_VALIDATION, "validation/"),
        ),
        placeholders={"loss scale": lambda scale: scale < 0},
        pace={"elapsed time per iteration (ms)": 0.001, "elapsed time per iteration (s)": 1},
        live=charted_as(
            {
                "learning rate": "learning-rate",
                "global batch size": "batch-size",
                "loss scale": "loss-scale",
                "grad norm": "grad-norm",
                "num zeros": "num-zeros",
                "params norm": "params-norm",
                "validation/lm loss value": "lm loss validation",
                "validation/lm loss PPL": "lm loss validation ppl",
            }
        ),
    ),
    ConsoleDialect(
        name="torchtitan",
        sign=r"step:\s*#\s+loss:\s*#\s.{0,100}memory:\s*#GiB\(#%\)\s+[tw]ps:",
        lines=r"step:\s*#\s+loss:",
        # With pipeline parallelism, the ranks before the last stage have no loss.
        placeholders={"loss": lambda loss: loss < 0, "val/loss": lambda loss: loss < 0},
        live=charted_as(
            {
                "loss": "loss_metrics/global_avg_loss",
                "tps": "throughput(tps)",
                "mfu": "mfu(%)",
                "memory": "memory/max_reserved(GiB)",
                "val/loss": "validation_metrics/loss",
                "val/tps": "validation_metrics/throughput(tps)",
                "val/memory": "validation_metrics/memory/max_reserved(GiB)",
            }
        ),
    ),
    ConsoleDialect(
        name="nanogpt",
        sign=r"^iter #: loss #, time #ms",
        placeholders={"mfu": lambda mfu: mfu < 0},
        pace={"time": 0.001},
        live=charted_as({"train loss": "train/loss", "val loss": "val/loss"}),
    ),
    ConsoleDialect(
        name="llm_c",
        sign=r"^step\s+#/#\s?[|:] (?:train )?loss\s+#.{0,200}# ms.{0,50}tok/s|^s:# (?:trl|tel|eval):#",
        rewrites=(
            (r"(?<=[|(]) ?(#) ms", r" time: \1"),
            (r"(#)% \w+ MFU", r"mfu: \1"),
            (r"^s:", "step:"),
            (r" trl:", " train_loss:"),
            (r" tel:", " val_loss:"),
            (r" eval:", " eval/accuracy:"),
        ),
        placeholders={"mfu": lambda mfu: mfu < 0},
        pace={"time": 0.001},
    ),
    ConsoleDialect(
        name="build_nanogpt",
        sign=r"^# (?:train|val|hella) #$",
        lines=r"^# \w+ #$",
        rewrites=((r"^", "step "), (r" (train|val) ", r" \1_loss: "), (r" hella ", " eval/hellaswag: ")),
    ),
    ConsoleDialect(
        name="modded_nanogpt",
        sign=r"step:#/# (?:\w+:# )*train_time:#m?s",
        lines=r"(?<!\S)step:#/# ",
        placeholders={"step_avg": lambda average: average != average},
        elapsed=("train_time",),
    ),
    ConsoleDialect(
        name="fairseq",
        sign=rf"\bepoch #(?::| \| ).{{0,2000}}num_updates[ =]#|{_FAIRSEQ_JSON}.{{0,2000}}num_updates\": \"#",
        lines=rf"(?:\bepoch #(?::| \|)|{_FAIRSEQ_JSON}).{{0,2000}}num_updates",
        rewrites=(
            (r"^.*?(?=\"?\bepoch\W+#)", ""),
            (r":\s+# / # |valid on '[^']*' subset", " | "),
            (r"\w*num_updates", "num_updates"),
            (r"\"update\": #", ""),
        ),
        prefixes=(
            (r"valid on '([^']+)' subset", r"\1/"),
            (r"\bepoch # \| loss", "train/"),
        ),
        step=("num_updates",),
        elapsed=("wall",),
        ignore=r"\w*train_wall|\w+_wall",
    ),
    ConsoleDialect(
        name="verl_console",
        sign=r"(?<!\S)step:# - [\w-]+/\S{0,200}:\S",
        lines=r"(?<!\S)step:# - \S{1,200}:\S",
        rewrites=((r"^.*?(?=step:# - )", ""), (r" - (\S{1,200}?):(?=#|np\.|tensor)", r" '\1':")),
        step=("step", "training/global_step"),
        epoch=("training/epoch",),
        pace={"timing_s/step": 1},
    ),
    ConsoleDialect(
        name="sb3_console",
        sign=r"'time/total[_ ]timesteps': #",
        lines=r"'time/total[_ ]timesteps': #",
        step=("time/total_timesteps",),
        elapsed=("time/time_elapsed",),
        ignore="time/(iterations|episodes)|train/n_updates",
    ),
    ConsoleDialect(
        name="ultralytics_console",
        sign=r"'Epoch': #/# '(?i:GPU_mem)': ",
        lines=r"'(?i:GPU_mem)': #|^all: 'Images': ",
        # The names are those of results.csv, which tells of the same run.
        rewrites=(
            (r"'(\w*loss)'(?=.*'Size')", r"'train/\1'"),
            (r"'(box|obj|cls)'", r"'train/\1_loss'"),
            (r"'(?:GPU_mem|gpu_mem|Instances|Labels|labels|Images|Size|img_size)': #G?", ""),
            (r"'Box\(P'(.*?)'R'(.*?)'mAP50'(.*?)'mAP50-#\)'", _yolo_names("B")),
            (r"'Mask\(P'(.*?)'R'(.*?)'mAP50'(.*?)'mAP50-#\)'", _yolo_names("M")),
            (r"'Pose\(P'(.*?)'R'(.*?)'mAP50'(.*?)'mAP50-#\)'", _yolo_names("P")),
            (r"'P'(.*?)'R'(.*?)'mAP[^']*'(.*?)'mAP[^']*'", _YOLO_5_NAMES),
        ),
        afterwards="best",
        live=ultralytics_names,
    ),
    ConsoleDialect(
        name="dllogger",
        sign=r'^DLLL \{"timestamp": ',
        lines=r'^DLLL \{.*"step": (?!"PARAMETER")',
        rewrites=(
            (r'"(?:datetime|elapsedtime|type)": "[^"]*",', ""),
            (r'"step": \[(#), (#)(?:, #)?\]', r'"epoch": \1, "batch": \2'),
            (r'"step": \[(#)\]', r'"epoch": \1'),
        ),
        settings=r'"step": "PARAMETER", "data": (.*)\}',
    ),
    ConsoleDialect(
        name="darknet",
        sign=_DARKNET_ITERATION,
        lines=rf"{_DARKNET_ITERATION}|^ ?mean_average_precision",
        rewrites=(
            (r"^ ?(#): (?=#,)", r"iteration \1, loss: "),
            (r", (#) (avg(?: loss)?|rate|seconds)", r" | \2: \1"),
            (r", # images.*", ""),
            (r"mean_average_precision \S*", "mAP"),
        ),
        pace={"seconds": 1},
    ),
    _MMENGINE,
    replace(_MMENGINE, name="mmcv_log", sign=rf"\b(?:Epoch|Iter){_MMLAB_FIELDS}", live=mmcv_names),
    ConsoleDialect(name="torchtune", sign=r"(?i)Step # \| loss:# lr:# ", lines=r"(?i)Step # \| \S+:\S"),
)
