"""The top of the page, for results of serve and size."""

from __future__ import annotations

from html import escape
from itertools import groupby

import pandas as pd

from moecarlo._keys import describe
from moecarlo.report._html import MOST_CARDS, card, cards, command, number, paragraph, with_range
from moecarlo.report._study import Study

_LAUNCHES = {
    "launch_command": "Launch it",
    "prefill_launch_command": "Launch prefill",
    "decode_launch_command": "Launch decode",
}
_COMMAND_INDENT = "    "


def _state(row: pd.Series) -> str:
    if not row["stable"]:
        return "This is an overload: the queue grows for as long as requests come."
    if pd.isna(row["meets_target"]):
        return "There is no target; --max-ttft-ms and --max-tpot-ms set one."
    limits = (("TTFT", row.get("max_ttft_ms")), ("TPOT", row.get("max_tpot_ms")))
    targets = ", ".join(f"{name} {limit:g} ms" for name, limit in limits if pd.notna(limit))
    return f"{'Met' if row['meets_target'] else 'Missed'} at p{row['percentile']:g}: {targets}."


def _server_card(row: pd.Series, study: Study) -> str:
    def latency(name: str) -> str:
        median = with_range(row, f"{name}_p50", "ms")
        is_known = pd.notna(row[f"{name}_p50"])
        return f"{median} in the median, and {number(row[f'{name}_p99'], 3)} ms at p99." if is_known else ""

    is_priced = pd.notna(row["usd_per_million_tokens"])
    facts = {
        "Load": f"{number(row['requests_per_s'], 3)} requests a second on {row['gpus_used']:.0f} GPUs, "
        f"{number(row['mean_concurrency'], 3)} at a time.",
        "TTFT": latency("ttft_ms"),
        "TPOT": latency("tpot_ms"),
        "Target": _state(row),
        "Cost": with_range(row, "usd_per_million_tokens", "a million output tokens", "$") if is_priced else "",
        "GPU time": row["largest_loss"],
    }
    headline = with_range(row, "output_tokens_per_s_per_gpu", "output tokens/s per GPU")
    launches = "".join(command(title, row[name]) for name, title in _LAUNCHES.items())
    return card(describe(row, study.keys) or row["hardware"], headline, facts, launches)


def serve_answer(study: Study) -> str:
    shown = [_server_card(study.rows.loc[point], study) for point in study.chosen[:MOST_CARDS]]
    lead = "Each set-up at its highest throughput that is stable and meets the targets." * (study.count > len(shown))
    return paragraph(lead, "lead") + cards(shown, len(study.chosen))


def _size_card(row: pd.Series) -> str:
    """The program's own words: a headline, and then sentences, among which commands are indented further."""
    headline, *lines = str(row["answer"]).splitlines()
    parts = []
    for is_command, run in groupby(lines, lambda line: line.startswith(_COMMAND_INDENT)):
        texts = [line.removeprefix(_COMMAND_INDENT) for line in run]
        code = escape("\n".join(texts))
        parts += [f"<pre>{code}</pre>"] if is_command else [paragraph(text.strip()) for text in texts]
    parts.append(command("Simulate it again", row["serve_command"]))
    return card(row["label"] or row["hardware"], headline.removeprefix(f"{row['label']}: "), {}, "".join(parts))


def size_answer(study: Study) -> str:
    best = study.rows.loc[study.chosen]
    return cards([_size_card(row) for _, row in best.head(MOST_CARDS).iterrows()], len(best))
