import os


def keep_trackers_quiet(environment):
    """No telemetry, no probes of the machine, and none of the developer's own servers or keys."""
    for name in [name for name in environment if name.startswith(("MLFLOW_", "WANDB_"))]:
        del environment[name]
    environment.update(
        DO_NOT_TRACK="true",
        MLFLOW_DISABLE_TELEMETRY="true",
        MLFLOW_DISABLE_AGENT_HINT="true",
        MLFLOW_MODEL_CATALOG_URI="",
        WANDB_BASE_URL="http://127.0.0.1:9",
        WANDB_ERROR_REPORTING="false",
        WANDB_X_DISABLE_MACHINE_INFO="true",
        WANDB_X_DISABLE_META="true",
        WANDB_X_DISABLE_STATS="true",
        NETRC=os.devnull,
    )
