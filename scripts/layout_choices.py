"""What following size's choice of layout would have lost against the best that was measured, beside always taking TP.

    python3 scripts/layout_choices.py build/moecarlo TABLES

docs/validation.md has the method and the figures.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from fitting import Program, program_and_tables
from measured_runs import SKEW, read_runs

SET_UP = ["model", "hardware", "engine", "weight_format", "dense_format", "kv_format", "input_tokens", "output_tokens"]
NODE_GPUS = 8
THROUGHPUT = "output_tokens_per_s_per_gpu"


def measured_at(runs: pd.DataFrame, tpot_ms: float) -> pd.Series:
    """The throughput of each layout whose runs lie on both sides of a TPOT, interpolated in the logarithms."""
    found = {}
    for layout, own in runs.sort_values("tpot_ms_p50").groupby("layout"):
        if own.tpot_ms_p50.min() <= tpot_ms <= own.tpot_ms_p50.max():
            found[layout] = np.exp(np.interp(np.log(tpot_ms), np.log(own.tpot_ms_p50), np.log(own[THROUGHPUT])))
    return pd.Series(found, dtype=float)


def widest_target(runs: pd.DataFrame) -> float:
    """Of the measured TPOTs at which most layouts can be compared, the middle one."""
    compared = runs.tpot_ms_p50.map(lambda tpot_ms: len(measured_at(runs, tpot_ms)))
    return float(runs.tpot_ms_p50[compared == compared.max()].quantile(0.5, interpolation="lower"))


def choice_among(program: Program, runs: pd.DataFrame) -> dict[str, Any] | None:
    tpot_ms = widest_target(runs)
    measured = measured_at(runs, tpot_ms)
    if len(measured) < 2:
        return None
    keys = runs[[*SET_UP, "length_spread"]].head(1).to_dict("records")[0]
    keys |= {"gpus": NODE_GPUS, "max_tpot_ms": tpot_ms, "percentile": 50, "skew": SKEW, "routing": "lognormal"}
    ours = program.price("size", [keys | {"layout": layout} for layout in measured.index], "--no-ranges")
    # Where it thinks that none meets the target, its user is left to guess, and loses the mean.
    losses = 100 * (1 - measured / measured.max())
    chosen = ours.layout[ours.request_rate.idxmax()] if len(ours) else None
    tp = [layout for layout in measured.index if layout.startswith("tp")]
    return {name: keys[name] for name in SET_UP[:4] + SET_UP[-2:]} | {
        "tpot_ms": tpot_ms,
        "layouts": " ".join(measured.index),
        "best": measured.idxmax(),
        "chosen": chosen,
        "size_loses": losses.get(chosen, losses.mean()),
        "tp_loses": losses[min(tp)] if tp else np.nan,  # the narrowest
    }


def main() -> None:
    with program_and_tables(__doc__) as (program, tables):
        runs = read_runs(tables).query("set == 'one_node'")
        runs = runs.assign(layout=runs.kind + (runs.ep * runs.expert_tp).astype(int).astype(str))
        choices = pd.DataFrame(filter(None, (choice_among(program, own) for _, own in runs.groupby(SET_UP))))
    print(choices.round(1).to_string(index=False), end="\n\n")
    losses = choices[["size_loses", "tp_loses"]]
    print(f"Throughput lost, %, in all {len(losses)} set-ups:", losses.size_loses.describe().round(1).to_dict())
    print("In those with TP:", losses.dropna().describe().round(1), sep="\n")


if __name__ == "__main__":
    main()
