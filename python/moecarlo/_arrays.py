"""Turns keys into the program's text. An array is saved under its digest, which then stands for it."""

from __future__ import annotations

import hashlib
import io
import numbers
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from moecarlo._errors import InputError

ARRAY_KEYS = ("traffic", "plan_traffic", "placement_file", "traffic_placement", "workload")
_DIGEST_LETTERS = 16


def as_numbers(value: Any, name: str) -> np.ndarray[Any, Any]:
    """Any array of integers or floats, such as a DataFrame, a tensor on the CPU or nested lists."""
    if np.ma.is_masked(value):
        raise InputError(f"{name} has masked values; fill them in")
    try:
        array = np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{name} is not an array of numbers: {error}") from error
    if array.dtype.kind not in "iuf":
        raise InputError(f"{name} has the type {array.dtype}; it must be an array of integers or floats")
    return array


def text_of(value: Any) -> str:
    if isinstance(value, os.PathLike):
        return str(os.fspath(value))
    if isinstance(value, Iterable) and not isinstance(value, str) and getattr(value, "ndim", 1) > 0:
        items = list(value)
        # The space says that 20, 500 is no number with a thousands separator.
        return (", " if all(isinstance(item, numbers.Number) for item in items) else ",").join(map(text_of, items))
    return str(value)


def _is_one_array(value: Any) -> bool:
    """Nested lists of numbers are one array, and a list of arrays or names is an axis."""
    if hasattr(value, "__array__"):
        holds_text = getattr(getattr(value, "dtype", None), "kind", "") in ("O", "U")
        return not (holds_text and all(isinstance(item, str | os.PathLike) for item in np.ravel(value)))
    while isinstance(value, list | tuple) and value:
        value = value[0]
    return isinstance(value, numbers.Number)


def _saved(content: bytes | memoryview, folder: Path) -> str:
    name = f"array:{hashlib.sha256(content).hexdigest()[:_DIGEST_LETTERS]}"
    (folder / name).write_bytes(content)
    return name


def _workload_text(value: Any, folder: Path) -> str:
    """Columns become JSON lines, which can hold a list of hash_ids too."""
    if isinstance(value, pd.DataFrame | Mapping) or getattr(getattr(value, "dtype", None), "names", None):
        try:
            requests = pd.DataFrame(value)
        except ValueError as error:
            raise InputError(f"workload is not a table of requests: {error}") from error
        for name in requests.select_dtypes("timedelta"):  # JSON would drop their unit
            requests[f"{name}_s"] = requests.pop(name).dt.total_seconds()
        lines = requests.to_json(orient="records", lines=True, date_format="iso", date_unit="us", double_precision=15)
        return _saved(lines.encode(), folder)
    if _is_one_array(value):
        raise InputError(
            'workload is an array without names; give {"input_tokens": ..., "output_tokens": ..., "arrival_s": ...}'
        )
    is_list = isinstance(value, Iterable) and not isinstance(value, str)
    return ",".join(_workload_text(item, folder) for item in value) if is_list else text_of(value)


def file_text(value: Any, key: str, folder: Path) -> str:
    if key == "workload":
        return _workload_text(value, folder)
    if not _is_one_array(value):
        is_list = isinstance(value, Iterable) and not isinstance(value, str)
        return ",".join(file_text(item, key, folder) for item in value) if is_list else text_of(value)
    saved = io.BytesIO()
    np.save(saved, np.ascontiguousarray(as_numbers(value, key)))
    return _saved(saved.getbuffer(), folder)


def key_texts(keys: dict[str, Any], folder: Path) -> dict[str, str]:
    """Leaves out the keys that are None, and saves arrays in `folder`."""
    given = {key: value for key, value in keys.items() if value is not None}
    # An array says by itself that it is no policy's name.
    if _is_one_array(given.get("placement")) and "placement_file" not in given:
        given["placement_file"] = given.pop("placement")
    return {key: file_text(value, key, folder) if key in ARRAY_KEYS else text_of(value) for key, value in given.items()}
