"""The top of the page: a card for each best point or deployment."""

from __future__ import annotations

from html import escape

import pandas as pd

from moecarlo._keys import describe
from moecarlo.report._study import Study
from moecarlo.report._table import number

MOST_CARDS = 12
_MAY_BE_ABSENT = ["with_more_gpus", "place_command"]
_BAND = "Ranges hold about eight in ten measured deployments."


def _card(heading: str, headline: str, facts: dict[str, str], command: str = "") -> str:
    lines = "".join(f"<dt>{name}</dt><dd>{escape(text)}</dd>" for name, text in facts.items() if text)
    code = f"<details><summary>Write its placement</summary><pre>{escape(command)}</pre></details>" if command else ""
    top = f'<h3>{escape(heading)}</h3><p class="headline">{escape(headline)}</p>'
    return f'<div class="card">{top}<dl>{lines}</dl>{code}</div>'


def _banded(row: pd.Series, name: str, unit: str, figures: int = 3) -> str:
    low, high = (number(row.get(f"{name}_{end}"), figures) for end in ("low", "high"))
    return f"{number(row[name], figures)} {unit}" + (f" ({low} to {high})" if low else "")


def _imbalance(row: pd.Series) -> str:
    if "max_over_mean" not in row:
        return "Left out: every GPU has the mean load. moecarlo run samples it."
    text = f"The busiest GPU gets {row['max_over_mean']:.3f} times the mean GPU's visits."
    lost = row.filter(["imbalance_ms", "imbalance_exchange_ms"]).sum(skipna=False)
    whole, name = (row["step_ms"], "the step") if pd.notna(row["step_ms"]) else (row["moe_ms"], "the MoE layers' time")
    return text + (
        f" Waiting costs {number(lost, 3)} ms, {lost / whole:.1%} of {name}." if pd.notna(lost + whole) else ""
    )


def _trust(row: pd.Series) -> str:
    error = row.get("expert_ms_se")
    sampling = f" Sampling error is {number(error, 2)} ms." if pd.notna(error) and error > 0 else ""
    if pd.isna(row["expert_ms"]):
        return "Visits are exact for the routing assumed. Times need a model."
    if pd.isna(row["step_ms"]):
        return f"Only the MoE layers are priced; --time-model kernels with --context gives the whole step.{sampling}"
    if pd.notna(row.get("step_ms_low")):
        return f"The step takes {_banded(row, 'step_ms', 'ms')}, from measured kernels. {_BAND}{sampling}"
    source = f"the baseline {row['baseline']}" if row["baseline"] else "your rest_ms, and is no better than that guess"
    rest = 1 - row["moe_ms"] / row["step_ms"]
    return f"There is no band: {rest:.0%} of the {number(row['step_ms'], 3)} ms step comes from {source}.{sampling}"


def _why_none(rows: pd.DataFrame, keys: list[str]) -> str:
    fitting = rows[rows["fits"] != 0]
    if fitting.empty:
        return "No point fits in memory. Widen ep, or lower the batch, the context or the redundant slots."
    if fitting["user_tokens_per_s"].isna().all():
        return "No point has a step time to hold to the target. Give --time-model kernels and --context."
    fastest = fitting.loc[fitting["user_tokens_per_s"].idxmax()]
    return (
        f"No point that fits reaches {fastest['min_user_speed']:g} tokens/s per user. The fastest, "
        f"{describe(fastest, keys)}, gives {number(fastest['user_tokens_per_s'], 3)}."
    )


def _heading(row: pd.Series, study: Study) -> str:
    return describe(row, [key for key in ("model", "hardware", "phase") if key in study.keys or key == "hardware"])


def _point_card(rows: pd.DataFrame, study: Study) -> str:
    best = rows.iloc[0]
    keys = [key for key in dict.fromkeys(["ep", *study.keys]) if key not in ("model", "hardware", "phase")]
    keys += [] if {"requests_per_gpu", "tokens_per_gpu"} & set(keys) else ["requests_per_gpu"]
    if not best["qualifies"]:
        return _card(_heading(best, study), "Nothing qualifies", {"Why": _why_none(rows, keys)})
    facts = {"Best point": describe(best, keys)}
    if pd.notna(best["step_ms"]):
        headline = f"{number(best['gpu_tokens_per_s'], 3)} tokens/s per GPU"
        target = best["min_user_speed"]
        facts["Speed"] = f"{number(best['user_tokens_per_s'], 3)} tokens/s per user, " + (
            f"for a target of {target:g}." if pd.notna(target) else "with no target; --min-user-speed sets one."
        )
        usd = number(best.get("usd_per_million_tokens"), 3)
        facts["Cost"] = f"${usd} a million tokens, in this pool alone." if usd else "Give --usd-per-gpu-hour."
    elif pd.notna(best.get("moe_us_per_token")):
        headline = f"{number(best['moe_us_per_token'], 3)} µs of MoE time a token"
    else:
        headline = f"max/mean {best.get('max_over_mean', best.get('estimated_max_over_mean')):.3f}"
    return _card(_heading(best, study), headline, facts | {"Imbalance": _imbalance(best), "Trust": _trust(best)})


def _deployment_card(row: pd.Series, study: Study) -> str:
    row = row.reindex([*row.index.union(_MAY_BE_ABSENT)]).fillna(dict.fromkeys(_MAY_BE_ABSENT, ""))
    decode = study.rows.loc[row["decode_point"]]
    priced = pd.notna(row.get("usd_per_million_tokens"))
    headline = f"{number(row['output_tokens_per_s_per_gpu'], 3)} output tokens/s per GPU"
    facts = {
        "Cost": _banded(row, "usd_per_million_tokens", "USD a million output tokens")
        if priced
        else "Give --usd-per-gpu-hour.",
        "Decode": f"{row['decode_gpus']} GPUs at EP{row['decode_ep']}, with {row['decode_requests_per_gpu']} requests "
        f"on each and {row['decode_redundant_slots']} redundant slots: "
        f"{_banded(row, 'user_tokens_per_s', 'tokens/s per user')}.",
        "Prefill": f"{row['prefill_gpus']} GPUs at EP{row['prefill_ep']}, with {row['prefill_tokens_per_gpu']:,} "
        f"tokens on each: {_banded(row, 'ttft_ms', 'ms to the first token')}.",
        "Imbalance": _imbalance(decode),
        "Limit": row["limit"],
        "Next best": row["runner_up"],
        "More GPUs": row["with_more_gpus"],
        "Trust": _trust(decode),
    }
    return _card(row["label"] or row["hardware"], headline, facts, row["place_command"])


def answer_html(study: Study) -> str:
    if study.deployments.empty:
        cards = [_point_card(rows, study) for rows in study.groups[:MOST_CARDS]]
    else:
        cards = [_deployment_card(row, study) for _, row in study.deployments.head(MOST_CARDS).iterrows()]
    more = (
        f'<p class="quiet">The best {MOST_CARDS} of {len(study.chosen)}.</p>' if len(study.chosen) > MOST_CARDS else ""
    )
    return f'<div class="cards">{"".join(cards)}</div>{more}'
