"""A run's params, tags and summary in W&B's terms, and back."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from trainlog_export.model import Run
from trainlog_export.values import flatten

from .header import RunHeader
from .receipt import CONFIG_KEY, STAMP_KEY, Receipt

TAG_LENGTH = 64
OWN_CONFIG_KEYS = ("_wandb", "wandb_version")
OWN_ROW_KEYS = ("_step", "_timestamp", "_runtime", "_wandb", STAMP_KEY)


def id_of(run_id: str) -> str:
    return f"wandb:{run_id}"


def wandb_id(identity: str | None) -> str:
    """W&B's own id in a `Run.id`; empty for any other run."""
    tracker, _, run_id = (identity or "").partition(":")
    return run_id if tracker == "wandb" else ""


def split_tags(tags: Mapping[str, str]) -> tuple[list[str], dict[str, str]]:
    """W&B's tags, and the tags that cannot be one."""
    labels, rest = [], {}
    for key, value in tags.items():
        label = f"{key}={value}" if value else key
        if 0 < len(label) <= TAG_LENGTH and label.isprintable() and _parse_tags([label]) == {key: value}:
            labels.append(label)
        else:
            rest[key] = value
    return labels, rest


def _parse_tags(labels: Iterable[str]) -> dict[str, str]:
    tags: dict[str, str] = {}
    for label in labels:
        key, _, value = label.partition("=")
        tags.update({key: value} if key and value and key not in tags else {label: tags.get(label, "")})
    return tags


def is_altered(value: Any) -> bool:
    """Whether the client changes this config or summary value on its way to the server."""
    if isinstance(value, dict):
        return not value or any(map(is_altered, value.values()))
    if isinstance(value, list):
        return any(map(is_altered, value))
    return isinstance(value, int) and not -(2**63) <= value < 2**63


def fits_summary(key: str, value: Any) -> bool:
    """In a summary the client also drops nulls."""
    return key not in ("", *OWN_ROW_KEYS) and not is_altered(value) and None not in flatten({key: value}).values()


def described(header: RunHeader) -> Run:
    """A run with all that the header says. For one of ours, that is what was written."""
    run = Run(
        name=header.name,
        id=id_of(header.id) if header.id else None,
        project=header.project or None,
        params={key: value for key, value in header.config.items() if key not in OWN_CONFIG_KEYS},
        tags=_parse_tags(header.tags),
        notes=header.notes,
        group=header.group,
        start=header.start,
        time="recorded",
    )
    if receipt := Receipt.of(header):
        del run.params[CONFIG_KEY]
        run.params |= receipt.params
        run.tags |= receipt.tags
        run.summary, run.owner, run.status = dict(receipt.summary), receipt.owner, receipt.status
        run.start, run.end, run.step_key = receipt.start, receipt.end, receipt.step_key
        if receipt.parent:
            run.parent = id_of(receipt.parent)
            run.group = "" if run.group == receipt.parent else run.group
    else:
        run.tags = {
            key: text for key, text in (("job_type", header.job_type), ("sweep", header.sweep)) if text
        } | run.tags
    return run
