"""Params as the HParams tab holds them: flat, and each a number, a text or a truth value."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from trainlog_adapters.protowire import delimited, integer
from trainlog_export.model import Run
from trainlog_export.values import flatten

from .encoding import double, double_tensor, event, plugin_value, summary, utf8
from .messages import Message
from .schema import HParams

HParam: TypeAlias = bool | int | float | str

_LARGEST_EXACT = 2**53


def fits_hparams_tab(run: Run) -> bool:
    """One run whose last step needs over 32 bits makes the tab fail for the whole log folder."""
    return all(-(2**31) <= series.step[-1] < 2**31 for series in run.metrics.values() if len(series))


def as_hparams(params: Mapping[str, Any]) -> dict[str, HParam]:
    return {utf8(name).decode(): _as_hparam(value) for name, value in flatten(params).items()}


def _as_hparam(value: Any) -> HParam:
    if isinstance(value, str):
        return utf8(value).decode()
    # The tab would round a larger integer, and hide NaN and the infinities.
    if isinstance(value, int | float) and abs(value) < (np.inf if isinstance(value, float) else _LARGEST_EXACT):
        return value
    return utf8(json.dumps(value, ensure_ascii=False, default=str)).decode()


def encode_hparams(params: Mapping[str, Any], time: float) -> bytes:
    """Only the start of a session: an `experiment` record would dictate the columns of all other runs."""
    entries = (
        delimited(HParams.ENTRY, delimited(HParams.KEY, name) + delimited(HParams.VALUE, _encode(value)))
        for name, value in as_hparams(params).items()
    )
    content = delimited(HParams.SESSION_START, b"".join(entries) + double(HParams.START_TIME, time))
    return event(time, 0, summary([plugin_value(HParams.TAG, "hparams", double_tensor(np.zeros(())), content)]))


def _encode(value: HParam) -> bytes:
    if isinstance(value, bool):
        return integer(HParams.BOOL, value)
    return delimited(HParams.STRING, value) if isinstance(value, str) else double(HParams.NUMBER, value)


def decode_hparams(content: Message) -> dict[str, HParam]:
    entries = content.child(HParams.SESSION_START).children(HParams.ENTRY)
    return {entry.text(HParams.KEY): _decode(entry.child(HParams.VALUE)) for entry in entries}


def _decode(value: Message) -> HParam:
    if HParams.BOOL in value:
        return bool(value.integer(HParams.BOOL))
    if HParams.NUMBER in value:
        number = value.double(HParams.NUMBER)
        return int(number) if number.is_integer() and abs(number) < _LARGEST_EXACT else number
    return value.text(HParams.STRING)
