"""Histories in pickles, `torch.save` files, `.npy` and `.npz`. Nothing in them is executed."""

import io
import re
import warnings
from statistics import fmean
from tokenize import TokenError
from typing import Any

from numpy.lib import format as npy

from trainlog_export.errors import NoMetricsError
from trainlog_export.files import File
from trainlog_export.model import Run
from trainlog_export.source import Reading

from ..bare_values import runs_of_values
from ..json.document import runs_in
from .containers import unzipped, whole
from .pickles import load_pickle, load_saved

MAX_VALUES = 5_000_000
_SB3_EVALUATIONS = {"results": "eval/mean_reward", "ep_lengths": "eval/mean_ep_length"}
"""In `evaluations.npz`, with a value for each episode, and what the library's own logs call their means."""


def read_arrays(file: File, reading: Reading) -> list[Run]:
    try:
        content = _load(whole(file), file.name)
    except ValueError as error:
        raise NoMetricsError(f"cannot be read as a saved history: {error}") from error
    if isinstance(content, dict) and isinstance(content.get("history"), dict) and "params" in content:
        content = content["history"]  # Keras's callback, which holds the model too
    if isinstance(content, dict) and content and all(re.fullmatch(r"arr_\d+", key) for key in content):
        content = list(content.values()) if len(content) > 1 else content.popitem()[1]
    if isinstance(content, dict) and content.keys() >= {"timesteps", *_SB3_EVALUATIONS}:
        content = {"timesteps": content["timesteps"]} | _means_of_episodes(content)
    if isinstance(content, list) and not any(isinstance(each, dict) for each in content):
        runs = runs_of_values(content, file.name, reading)
    else:
        runs = runs_in(content, file.name, reading)
    if runs:
        return runs
    raise NoMetricsError("no list of numbers that is named like a metric was found in it")


def _means_of_episodes(evaluations: dict[str, Any]) -> dict[str, Any]:
    try:
        return {name: list(map(fmean, evaluations[key])) for key, name in _SB3_EVALUATIONS.items()}
    except TypeError, ValueError, OverflowError:
        raise NoMetricsError("evaluations that are not rows of numbers") from None


def _load(content: bytes, name: str) -> Any:
    if content.startswith(npy.MAGIC_PREFIX):
        return _array(content, MAX_VALUES)
    if name.lower().endswith(".npz"):
        members = unzipped(content)
        return {key.removesuffix(".npy"): _array(each, MAX_VALUES // len(members)) for key, each in members.items()}
    return load_saved(content, MAX_VALUES)


def _array(content: bytes, max_values: int) -> Any:
    """As lists. The header is looked at first, so that neither a pickle nor a huge shape reaches NumPy."""
    stream = io.BytesIO(content)
    with warnings.catch_warnings(action="ignore"):  # about files that Python 2 wrote
        try:
            read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
            shape, _, dtype = read_header(stream)
        except (TokenError, SyntaxError, TypeError, RecursionError) as error:
            raise ValueError("the array's header is damaged") from error
        if dtype.hasobject:
            return load_pickle(stream, max_values)
        size = 1
        for length in shape:
            size *= max(length, 1)
        if size > max_values or size * dtype.itemsize > 16 * MAX_VALUES:
            raise ValueError(f"an array with over {max_values:,} values")
        array = npy.read_array(io.BytesIO(content), allow_pickle=False)
    columns = {name: array[name] for name in dtype.names} if dtype.names else {"": array}
    lists = {name: each.tolist() if each.dtype.kind in "biufU" else None for name, each in columns.items()}
    return lists if dtype.names else lists[""]
