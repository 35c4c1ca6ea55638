from __future__ import annotations

import importlib
import os
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from moecarlo._arrays import as_numbers, key_texts
from moecarlo._errors import InputError, ProgramError

_INT32 = np.iinfo(np.int32)
_INT64 = np.iinfo(np.int64)
# The engine knows a saved array by its name alone, so two simulators must not read their own copies at once.
_READING = threading.Lock()


def _engine() -> Any:
    try:
        return importlib.import_module("moecarlo._engine")
    except ImportError as error:
        raise ProgramError(
            "Simulator needs the compiled extension, which this installation lacks. Install the wheel that "
            "scripts/wheel makes, or run `python3 -m pip install .` at the root of a checkout."
        ) from error


def _whole(value: Any, name: str, least: int, most: int = _INT64.max) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or not least <= value <= most:
        raise InputError(f"{name} = {value!r} is not allowed; it must be a whole number from {least} to {most}")
    return int(value)


def _flat(array: NDArray[Any], dtype: type) -> NDArray[Any]:
    """A view, if it is dense and of that type already."""
    return np.require(array, dtype, ["C", "A"]).reshape(-1)


def _flat_integers(array: NDArray[Any], name: str) -> NDArray[np.int32]:
    if not np.can_cast(array.dtype, np.int32):
        with np.errstate(invalid="ignore", over="ignore"):
            wrong = array.astype(np.int32) != array
        if wrong.any():
            place = [int(index) for index in np.unravel_index(wrong.argmax(), array.shape)]
            allowed = f"a whole number from 0 to {_INT32.max}"
            raise InputError(f"{name}{place} = {array[tuple(place)]} is not allowed; it must be {allowed}")
    return _flat(array, np.int32)


class Simulator:
    """One point of the sampler, in this process, with arrays in and out.

    It takes the keys of `run`, with one value each, or a sweep file of one point. Steps are `run`'s scored steps, and
    depend only on the keys and their number. Arrays have the main model's MoE layers, and slots go GPU by GPU. Calls
    release the GIL, use `threads` (by default all), and stop on Ctrl-C. Warnings go to stderr unless it is `quiet`, and
    all notes gather in `notes`.
    """

    def __init__(
        self,
        sweep: str | os.PathLike[str] | None = None,
        *,
        threads: int | None = None,
        quiet: bool = False,
        **keys: Any,
    ) -> None:
        engine = _engine()
        count = 0 if threads is None else _whole(threads, "threads", 1, engine.most_threads)
        if not isinstance(sweep, str | os.PathLike | None):
            raise InputError(f"sweep is a {type(sweep).__name__}; it must be the path of a sweep file")
        with _READING, tempfile.TemporaryDirectory(prefix="moecarlo-") as folder:
            texts = [(key, os.fsencode(text)) for key, text in key_texts(keys, Path(folder)).items()]
            arrays = [os.fsencode(path) for path in Path(folder).iterdir()]
            self._core = engine.Simulator(os.fsencode(sweep or ""), texts, arrays, count)
        self._lock = threading.Lock()
        self._quiet = quiet
        self.notes: list[str] = []
        #: Every key, with the defaults filled in.
        self.keys: pd.Series = pd.Series(self._core.keys(), dtype=object)
        self.layers: int = self.keys["layers"]
        self.experts: int = self.keys["experts"]
        self.gpus: int = self.keys["ep"]
        self.slots: int = self._core.slots()
        self._take_notes()

    def counts(self, steps: int, start: int = 0) -> NDArray[np.int32]:
        """Each expert's visits, as [step, layer, expert]."""
        counts = self._empty(steps, start, self.experts)
        with self._call():
            self._core.counts(start, counts.reshape(-1))
        return counts

    def place(self, counts: ArrayLike | None = None) -> NDArray[np.int32]:
        """The expert in each slot, as [layer, slot], by the keys' `placement`.

        It plans on `counts`, as [step, layer, expert] or [layer, expert]. Without them it gives `run`'s first plan.
        """
        loads = np.empty(0) if counts is None else self._shaped(counts, "counts", "expert", self.experts, "step")
        placement = np.empty((self.layers, self.slots), np.int32)
        with self._call():
            self._core.place(_flat(loads, np.float64), placement.reshape(-1))
        return placement

    def slot_visits(self, placement: ArrayLike, steps: int, start: int = 0) -> NDArray[np.int32]:
        """Each slot's visits under a placement [layer, slot] and the keys' `dispatch`, as [step, layer, slot]."""
        slots = _flat_integers(self._shaped(placement, "placement", "slot", self.slots), "placement")
        visits = self._empty(steps, start, self.slots)
        with self._call():
            self._core.slot_visits(slots, start, visits.reshape(-1))
        return visits

    def score(self, visits: ArrayLike, placements: ArrayLike | None = None) -> pd.Series:
        """The summary that `run` gives, of visits [step, layer, slot].

        With `placements` [plan, layer, slot], one for each `interval`, it also prices the weights that they move.
        """
        by_slot = _flat_integers(self._shaped(visits, "visits", "slot", self.slots, "step"), "visits")
        plans = np.empty(0, np.int32)
        if placements is not None:
            plans = _flat_integers(self._shaped(placements, "placements", "slot", self.slots, "plan"), "placements")
        with self._call():
            return pd.Series(self._core.score(by_slot, plans), dtype=object)

    def __repr__(self) -> str:
        return (
            f"<moecarlo.Simulator: {self.layers} layers, {self.experts} experts, {self.slots} slots, {self.gpus} GPUs>"
        )

    def _shaped(self, value: Any, name: str, last: str, size: int, first: str = "") -> NDArray[Any]:
        """An array of [layer, last], which may have the axis `first` in front."""
        array = as_numbers(value, name)
        if array.shape[-2:] != (self.layers, size) or array.ndim > (3 if first else 2) or array.size == 0:
            axes, sizes = f"layer, {last}", f"{self.layers}, {size}"
            wanted = f"[{first}, {axes}] = (1 or more, {sizes})" if first else f"[{axes}] = ({sizes})"
            raise InputError(f"{name} has the shape {array.shape}; it must be {wanted}")
        return array

    def _empty(self, steps: int, start: int, width: int) -> NDArray[np.int32]:
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        most = memory // (self.layers * width * _INT32.bits // 8)
        self._core.check_steps(_whole(start, "start", 0), _whole(steps, "steps", 0))
        if steps > most:
            raise InputError(f"steps = {steps} would not fit in memory; ask for at most {most} at a time, with start")
        return np.empty((steps, self.layers, width), np.int32)

    @contextmanager
    def _call(self) -> Iterator[None]:
        with self._lock:
            yield
            self._take_notes()

    def _take_notes(self) -> None:
        for line in self._core.take_notes():
            self.notes.append(line)
            if line.startswith("warning") and not self._quiet:
                print(line, file=sys.stderr)
