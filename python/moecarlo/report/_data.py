"""What the page's script is given: the program's numbers, to choose among and draw."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from moecarlo._colours import COLOURS
from moecarlo._keys import BATCH_KEYS, phrases, value_text
from moecarlo._steps import step_parts
from moecarlo.report._study import Study
from moecarlo.report._table import MOST_ROWS, cells

_DRAWN = ("ep", "tokens_per_gpu", "roof_tflops", "ridge", "peak_tflops", "fits", "min_user_speed", "qualifies")
# Samples are large, so the page holds a summary of those of a few points.
_MOST_DETAILED = 32
_MOST_STEPS = 256
_MOST_CELLS = 20_000
_BINS = 30


def _values(column: Any) -> list[float | None]:
    return [float(f"{value:.7g}") if np.isfinite(value) else None for value in np.asarray(column, dtype=float).ravel()]


def _key(rows: pd.DataFrame, key: str) -> dict[str, Any]:
    """Its values in order, and each row's number among them."""
    distinct = rows.sort_index().drop_duplicates(key)
    if pd.api.types.is_numeric_dtype(rows[key]):
        distinct = distinct.sort_values(key)
    texts = [value_text(value) for value in distinct[key]]
    numbers = {text: number for number, text in enumerate(texts)}
    of_row = [numbers[value_text(value)] for value in rows[key]]
    return {
        "name": key,
        "texts": texts,
        "phrases": phrases(distinct, key),
        "ofRow": of_row,
        "isBatch": key in BATCH_KEYS,
    }


def _samples(study: Study, number: int) -> dict[str, Any]:
    point = study.result.point(number).isel(step=slice(_MOST_STEPS))
    ratios = point["max_over_mean"].to_numpy()
    finite = ratios[np.isfinite(ratios)]
    samples = {"steps": len(ratios), "layers": [str(layer) for layer in point["layer"].to_numpy()]}
    shares = np.linspace(0, 100, _BINS + 1)
    samples["spread"] = {"x": _values(np.percentile(finite, shares) if finite.size else []), "y": _values(shares)}
    if "gpu_visits" in point and point.sizes["layer"] * point.sizes["gpu"] <= _MOST_CELLS:
        samples["loads"] = point["gpu_visits"].to_numpy().mean(axis=0).round(1).tolist()
    if study.rows.loc[number, ["drift", "interval"]].any():
        samples["overTime"] = {"x": _values(point["step"]), "y": _values(ratios.mean(axis=1))}
    return samples


def _measured(baseline: pd.DataFrame) -> list[dict[str, Any]]:
    return [
        {"name": f"measured, EP{ep}", "x": _values(rows["user_tokens_per_s"]), "y": _values(rows["gpu_tokens_per_s"])}
        for ep, rows in baseline.drop_duplicates(["ep", "requests_per_gpu", "user_tokens_per_s"]).groupby("ep")
    ]


def page_data(study: Study) -> dict[str, Any]:
    """Rows are in the study's order, so of two that qualify the earlier is the better."""
    rows = study.rows
    texts = cells(study)
    numeric = [
        name for name in dict.fromkeys([*texts, *_DRAWN]) if name in rows and pd.api.types.is_numeric_dtype(rows[name])
    ]
    detailed = list(dict.fromkeys([*study.chosen, *rows.index]))[:_MOST_DETAILED] if study.result.has_samples else []
    return {
        "count": len(rows),
        "keys": [_key(rows, key) for key in study.keys],
        "values": {name: _values(rows[name]) for name in numeric} | {"point": rows.index.tolist()},
        "texts": texts,
        "parts": {name: _values(column) for name, column in step_parts(rows).items()},
        "measured": _measured(study.result.baseline),
        "samples": {int(rows.index.get_loc(number)): _samples(study, number) for number in detailed},
        "first": int(rows.index.get_loc(study.chosen[0])),
        "colours": COLOURS,
        "mostRows": MOST_ROWS,
    }
