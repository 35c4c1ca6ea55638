"""The top of the page, for results of single steps: a card for each best point or deployment."""

from __future__ import annotations

import pandas as pd

from moecarlo._keys import BATCH_KEYS, describe
from moecarlo.report._html import MOST_CARDS, card, cards, command, in_words, number, paragraph, with_range
from moecarlo.report._study import CASE_KEYS, Study, cases_of

_MAY_BE_ABSENT = ["with_more_gpus", "place_command"]
_STEADY_STATE = (
    "This is a steady state of equal requests, with no queueing. Measured deployments have reached about 70% "
    "of such figures, so read them as a ceiling; moecarlo size simulates the requests."
)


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
        return f"The step takes {with_range(row, 'step_ms', 'ms')}, from measured kernels and runs.{sampling}"
    if pd.notna(row.get("attention_ms")):
        return f"There is no range, because no run on such GPUs in such a layout was measured.{sampling}"
    source = f"the baseline {row['baseline']}" if row["baseline"] else "your rest_ms, and is no better than that guess"
    rest = 1 - row["moe_ms"] / row["step_ms"]
    return f"There is no range: {rest:.0%} of the {number(row['step_ms'], 3)} ms step comes from {source}.{sampling}"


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
    return describe(row, [key for key in CASE_KEYS if key in study.keys or key == "hardware"])


def _point_card(rows: pd.DataFrame, study: Study) -> str:
    best = rows.iloc[0]
    keys = [key for key in dict.fromkeys(["ep", *study.keys]) if key not in CASE_KEYS]
    keys += [] if set(BATCH_KEYS) & set(keys) else ["requests_per_gpu"]
    if not best["qualifies"]:
        return card(_heading(best, study), "Nothing qualifies", {"Why": _why_none(rows, keys)})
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
    return card(_heading(best, study), headline, facts | {"Imbalance": _imbalance(best), "Trust": _trust(best)})


def sweep_answer(study: Study) -> str:
    cases = cases_of(study.rows)
    return cards([_point_card(rows, study) for rows in cases[:MOST_CARDS]], len(cases))


def prediction_answer(study: Study) -> str:
    first = study.rows.sort_index().iloc[0]
    others = [key for key in study.keys if key not in BATCH_KEYS]
    errors = study.rows.loc[(study.rows[others] == first[others]).all(axis="columns"), "error_percent"]
    return paragraph(
        f"The predicted step is {errors.min():+.1f}% to {errors.max():+.1f}% from the measured one"
        f"{', with ' * bool(others)}{describe(first, others)}. Only the MoE layers' time is computed, by the "
        f"{first.get('time_model', 'roofline')} model; the rest of the step is that of {first['baseline']}.",
        "lead",
    )


def _name(row: pd.Series) -> str:
    return str(row["label"] or row["hardware"])


def _deployment_card(row: pd.Series, study: Study) -> str:
    row = row.reindex([*row.index.union(_MAY_BE_ABSENT)]).fillna(dict.fromkeys(_MAY_BE_ABSENT, ""))
    decode = study.rows.loc[row["decode_point"]]
    used = row["decode_gpus"] + row["prefill_gpus"]
    output = with_range(row, "output_tokens_per_s_per_gpu", "output tokens/s per GPU")
    is_priced = pd.notna(row.get("usd_per_million_tokens"))
    gpus = f"{used} of {row['gpus']:.0f} GPUs are used."
    if used < row["gpus"] and pd.notna(all_gpus := row.get("usd_per_million_tokens_all_gpus")):
        gpus += f" If all are paid for, a million tokens cost ${number(all_gpus, 3)}."
    facts = {
        "Throughput" if is_priced else "Cost": f"{output}." if is_priced else "Give --usd-per-gpu-hour.",
        "GPUs": gpus,
        "Decode": f"{row['decode_gpus']} GPUs at EP{row['decode_ep']}, with {row['decode_requests_per_gpu']} requests "
        f"on each and {row['decode_redundant_slots']} redundant slots: "
        f"{number(row['user_tokens_per_s'], 3)} tokens/s per user.",
        "Prefill": f"{row['prefill_gpus']} GPUs at EP{row['prefill_ep']}, with {row['prefill_tokens_per_gpu']:,} "
        f"tokens on each: {number(row['ttft_ms'], 3)} ms to the first token.",
        "Imbalance": _imbalance(decode),
        "Limit": row["limit"],
        "Next best": row["runner_up"],
        "More GPUs": row["with_more_gpus"],
        "Trust": _trust(decode),
    }
    place = row["place_command"]
    place += " --traffic YOUR_DUMP" if place and not decode["traffic"] else ""
    headline = with_range(row, "usd_per_million_tokens", "a million output tokens", "$") if is_priced else output
    return card(_name(row), headline, facts, command("Write the decode pool's placement", place))


def _verdict(answers: pd.DataFrame) -> str:
    best = answers.iloc[0]
    speeds = sorted(answers.get("min_user_speed", pd.Series(dtype=float)).dropna().unique())
    target = (
        f"The target is {in_words([f'{speed:g}' for speed in speeds])} tokens/s for each user."
        if speeds
        else "There is no speed target."
    )
    if "usd_per_million_tokens" not in answers or answers["usd_per_million_tokens"].isna().any():
        return f"{_name(best)} has the highest throughput for each GPU. {target}" if len(answers) > 1 else target
    prices = in_words([f"${price:g}" for price in answers["usd_per_gpu_hour"].unique()])
    words = f"{target} The prices, {prices} a GPU-hour, are inputs, and only examples until you give your own."
    if len(answers) == 1:
        return words
    names = answers["hardware"] if answers["hardware"].is_unique else answers["label"]
    first, second = (f"${number(usd, 3)}" for usd in answers["usd_per_million_tokens"].head(2))
    return (
        f"{names.iloc[0]} is {'cheaper' if len(answers) == 2 else 'cheapest'}: {first} a million output tokens, "
        f"against {second} with {names.iloc[1]}. {words}"
    )


def deploy_answer(study: Study) -> str:
    answers = study.result.deployments
    shown = [_deployment_card(row, study) for _, row in answers.head(MOST_CARDS).iterrows()]
    return paragraph(_verdict(answers), "lead") + paragraph(_STEADY_STATE) + cards(shown, len(answers))
