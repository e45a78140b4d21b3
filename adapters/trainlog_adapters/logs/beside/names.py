"""The names of the files that add to the run beside them, and are no runs themselves."""

# Where several have a setting, the later wins, as the Trainer's arguments do over the model's in a live run.
GENERAL_SETTINGS = (
    *("config.json", "config.yaml", "config.yml", ".hydra/config.yaml", "params.json", "params.yaml"),
    *("hparams.json", "hyperparameters.json", "args.json", "sft_args.json", "args.yaml", "opt.yaml"),
)
"""Anyone may have written these, at any time and for any program."""
FRAMEWORK_SETTINGS = (
    *("adapter_config.json", "hyp.yaml", "hparams.yaml", "torchtune_config.yaml"),
    *("training_args.yaml", "training_args.bin"),
)
"""A framework writes these for each job."""
SETTINGS = (*GENERAL_SETTINGS, *FRAMEWORK_SETTINGS)

WANDB_SUMMARY = "wandb-summary.json"
_PHASES = ("all", "train", "eval", "val", "valid", "validation", "dev", "test", "predict", "final")
RESULTS = tuple(f"{phase}_results.json" for phase in _PHASES)
GENERAL_RESULTS = ("metrics.json", "results.json", *(f"{phase}_metrics.json" for phase in _PHASES))
"""A history may have such a name too."""
