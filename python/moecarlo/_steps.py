"""The parts of a step, and which rows are best, from the program's columns."""

from __future__ import annotations

import pandas as pd


def moe_parts(rows: pd.DataFrame) -> pd.DataFrame:
    """Times that add up to moe_ms. Closed forms have no imbalance, and results of format 1 lack the exchange's."""
    none = pd.Series(0.0, rows.index)
    in_experts, in_exchange = (rows.get(name, none).fillna(0) for name in ("imbalance_ms", "imbalance_exchange_ms"))
    parts = {
        "balanced": rows["expert_ms"] - in_experts,
        "imbalance": in_experts,
        "exchange": rows["exchange_ms"] - in_exchange,
        "its imbalance": in_exchange,
        "rebalancing": rows["rebalance_ms_per_step"],
    }
    return pd.DataFrame(parts)


def step_parts(rows: pd.DataFrame) -> pd.DataFrame:
    """Times that add up to step_ms, or where that is not known, to moe_ms. Parts that no row has are left out."""
    names = {"balanced": "experts", "imbalance": "experts' imbalance", "its imbalance": "exchange's imbalance"}
    parts = moe_parts(rows).rename(columns=names)
    unknown = pd.Series(float("nan"), rows.index)
    for name in ("attention", "dense", "head"):
        parts[name] = rows.get(f"{name}_ms", unknown)
    parts["rest of the step"] = (rows["step_ms"] - rows["moe_ms"]).where(parts["attention"].isna())
    return parts.loc[:, (parts > 0).any()].fillna(0)


def time_shares(rows: pd.DataFrame) -> pd.DataFrame:
    """Shares of a server's GPU time, which add up to 1."""
    names = {
        "useful_share": "useful work",
        "expert_imbalance_share": "waiting for experts",
        "rank_imbalance_share": "waiting for ranks",
        "padding_share": "padding",
        "idle_share": "idle",
    }
    return rows[list(names)].rename(columns=names)


def _merit_before_format_3(rows: pd.DataFrame) -> pd.Series:
    costs = rows.filter(["moe_us_per_token", "max_over_mean", "estimated_max_over_mean"])
    return rows["gpu_tokens_per_s"].fillna(-costs.bfill(axis="columns").iloc[:, 0]).astype("float32")


def best_first(rows: pd.DataFrame) -> pd.DataFrame:
    """By the program's `merit`. Like `plan`, it gives a tie to the narrower group."""
    if "merit" not in rows:
        rows = rows.assign(merit=_merit_before_format_3(rows))
    return rows.sort_values(["merit", "ep"], ascending=[False, True])
