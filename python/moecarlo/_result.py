from __future__ import annotations

import operator
import os
from functools import cached_property
from pathlib import Path
from typing import Any, SupportsIndex

import h5py
import numpy as np
import pandas as pd
import xarray as xr

from moecarlo._errors import InputError

FORMAT_VERSION = 1


class Result:
    """A result file. It stays the file that was opened, even if a later run replaces it."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self.path.stat()
        try:
            self._file = h5py.File(self.path, "r")
        except OSError as error:
            raise InputError(f"{self.path} is damaged, or is not a moecarlo result file: {error}") from error
        if self._file.attrs.get("format") != "moecarlo":
            raise InputError(f"{self.path} is not a moecarlo result file")
        version = self._file.attrs["format_version"]
        if version > FORMAT_VERSION:
            raise InputError(f"{self.path} has format_version {version}, from a newer moecarlo; upgrade this package")

    @cached_property
    def summary(self) -> pd.DataFrame:
        """Every key and result, with a row for each point."""
        return self._table("summary")

    @cached_property
    def baseline(self) -> pd.DataFrame:
        """The same for the baseline's measurements that the points lean on; empty if there is no baseline."""
        return self._table("baseline/summary") if "baseline" in self._file else self.summary.iloc[:0]

    @property
    def notes(self) -> list[str]:
        """The assumptions and warnings that go with the results."""
        return str(self._file.attrs["notes"]).splitlines()

    @property
    def sweep(self) -> str:
        """The sweep, as TOML."""
        return str(self._file.attrs["sweep"])

    def point(self, index: SupportsIndex | None = None, /, *, stage: str = "main", **keys: Any) -> xr.Dataset:
        """One point's samples, chosen by index or by keys, and read only when used. `stage` may be "drafter"."""
        number = self._find(index, keys)
        if stage not in ("main", "drafter"):
            raise InputError(f"stage = {stage!r} is not allowed; it must be 'main' or 'drafter'")
        group = f"points/{number}" + ("/drafter" if stage == "drafter" else "")
        if group not in self._file:
            raise KeyError(f"point {number} has no drafter")
        dataset = _open_group(self._file[group])
        dataset.attrs.pop("provenance", None)
        return dataset

    def close(self) -> None:
        self._file.close()

    def __enter__(self) -> Result:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __len__(self) -> int:
        return len(self._file["summary/point"])

    def __repr__(self) -> str:
        return f"<moecarlo.Result {str(self.path)!r}: {len(self)} points>"

    def _table(self, name: str) -> pd.DataFrame:
        columns = {}
        for key, column in self._file[name].items():
            columns[key] = column.asstr()[:] if h5py.check_string_dtype(column.dtype) else column[:]
        order = [key for key in self._file[name].attrs["columns"].split(",") if key in columns]
        return pd.DataFrame(columns).set_index("point")[order + sorted(set(columns) - {"point", *order})]

    def _find(self, index: SupportsIndex | None, keys: dict[str, Any]) -> int:
        if index is not None:
            if keys:
                raise TypeError("choose a point by its index or by keys, not both")
            if not -len(self) <= operator.index(index) < len(self):
                raise IndexError(f"there is no point {index}; the file has {len(self)}")
            return operator.index(index) % len(self)
        rows = self.summary
        for key, value in keys.items():
            if key not in rows:
                raise KeyError(f"unknown key {key!r}")
            matching = rows[rows[key] == (os.fspath(value) if isinstance(value, os.PathLike) else value)]
            if matching.empty:
                raise KeyError(f"no point has {key} = {value!r}; it may be {rows[key].unique().tolist()}")
            rows = matching
        if len(rows) != 1:
            raise KeyError(f"{len(rows)} points match; choose by {', '.join(axes_of(rows)) or 'index'}")
        return int(rows.index[0])


class _LazyArray(xr.backends.BackendArray):
    """Reads from the open file, where xarray's own engines would open the path again."""

    def __init__(self, dataset: h5py.Dataset) -> None:
        self.dataset = dataset
        self.shape = dataset.shape
        self.dtype = dataset.dtype

    def __getitem__(self, key: Any) -> Any:
        support = xr.core.indexing.IndexingSupport.OUTER_1VECTOR
        return xr.core.indexing.explicit_indexing_adapter(key, self.shape, support, self._read)

    def _read(self, key: Any) -> Any:
        return np.asarray(self.dataset[key])


def _open_group(group: h5py.Group) -> xr.Dataset:
    datasets = {name: item for name, item in group.items() if isinstance(item, h5py.Dataset)}
    scales = {item.id: name for name, item in datasets.items() if item.attrs.get("CLASS") == b"DIMENSION_SCALE"}
    variables = {}
    for name, item in datasets.items():
        labels = {key: item.attrs[key] for key in ("units", "long_name") if key in item.attrs}
        if item.id in scales:
            variables[name] = xr.Variable(name, item[:], labels)
        else:
            lazy = xr.core.indexing.LazilyIndexedArray(_LazyArray(item))
            variables[name] = xr.Variable([scales[axis[0].id] for axis in item.dims], lazy, labels)
    return xr.Dataset(variables, attrs=dict(group.attrs))


def axes_of(rows: pd.DataFrame) -> list[str]:
    """The keys that tell the rows apart, leaving out any that follows from those before it."""
    last_key = rows.columns.get_loc("rebalance_ms")
    leading = ["model", "hardware", "traffic", "engine", "ep"]
    axes: list[str] = []
    groups = 1
    for key in dict.fromkeys(leading + list(rows.columns[: last_key + 1])):
        if rows[key].nunique(dropna=False) > 1:
            count = len(rows[[*axes, key]].drop_duplicates())
            if count > groups:
                axes.append(key)
                groups = count
    return axes


def open(path: str | os.PathLike[str]) -> Result:
    """Opens a result file."""
    return Result(path)
