"""The page that `moecarlo report` writes: one HTML file that needs nothing else."""

from __future__ import annotations

import base64
import io
import os
from collections.abc import Callable, Iterator
from html import escape
from importlib import resources

import pandas as pd
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from moecarlo import plots
from moecarlo._result import Result, axes_of
from moecarlo.plots._style import describe, value_text

__all__ = ["render"]

_MOST_ROWS = 200
_FORMATS = {
    "max_over_mean": "{:.4f}",
    "max_over_mean_se": "{:.5f}",
    "expert_ms": "{:.4f}",
    "imbalance_ms": "{:.4f}",
    "exchange_ms": "{:.4f}",
    "imbalance_exchange_ms": "{:.4f}",
    "step_ms": "{:.2f}",
    "step_ms_low": "{:.2f}",
    "step_ms_high": "{:.2f}",
    "user_tokens_per_s": "{:,.1f}",
    "gpu_tokens_per_s": "{:,.0f}",
}


def _findings(rows: pd.DataFrame, keys: list[str]) -> Iterator[str]:
    def extreme(among: pd.DataFrame, column: str, highest: bool) -> pd.Series:
        # Like `plan`, give a tie to the narrower group.
        return among.sort_values([column, "ep"], ascending=[not highest, True]).iloc[0]

    def at(row: pd.Series) -> str:
        return f" ({describe(row, keys, 60)})" if len(rows) > 1 else ""

    best, worst = extreme(rows, "max_over_mean", False), extreme(rows, "max_over_mean", True)
    start = f"from {best['max_over_mean']:.3f}{at(best)} to " if len(rows) > 1 else ""
    yield f"The busiest GPU gets {start}{worst['max_over_mean']:.3f}{at(worst)} times the mean GPU's visits."
    if rows["imbalance_ms"].notna().any():
        lost = rows["imbalance_ms"] + rows.get("imbalance_exchange_ms", 0)
        dearest = extreme(rows.assign(lost_ms=lost.fillna(rows["imbalance_ms"])), "lost_ms", True)
        in_exchange = dearest["lost_ms"] - dearest["imbalance_ms"]
        yield (
            f"Waiting for the slowest GPU costs {'at most ' if len(rows) > 1 else ''}{dearest['lost_ms']:.3g} ms a step"
            f"{at(dearest)}: {dearest['imbalance_ms']:.3g} of the {dearest['expert_ms']:.3g} ms in routed experts"
            + (
                f", and {in_exchange:.3g} of the {dearest['exchange_ms']:.3g} ms in the exchange."
                if in_exchange
                else "."
            )
        )
    usable = rows[(rows["fits"] == 1) & rows["step_ms"].notna()]
    if not usable.empty:
        busiest, fastest = extreme(usable, "gpu_tokens_per_s", True), extreme(usable, "user_tokens_per_s", True)
        yield (
            f"Throughput {'peaks at' if len(rows) > 1 else 'is'} {busiest['gpu_tokens_per_s']:,.0f} tokens/s per GPU, "
            f"with {busiest['user_tokens_per_s']:,.0f} for each user{at(busiest)}."
        )
        if fastest.name != busiest.name:
            yield f"The fastest for users is {fastest['user_tokens_per_s']:,.0f} tokens/s{at(fastest)}."
    if too_large := int((rows["fits"] == 0).sum()):
        yield f"Points that do not fit in memory, and so are no candidates: {too_large:,} of {len(rows):,}."


def _figure(title: str, caption: str, draw: Callable[[Axes], object], height: float = 3.7) -> str:
    # Small, so that its text is still readable when it is scaled to a phone.
    figure = Figure(figsize=(5.2, height), layout="constrained")
    picture = io.BytesIO()
    with rc_context({"text.usetex": False}):
        draw(figure.subplots())
        figure.savefig(picture, format="png", dpi=200)
    source = base64.b64encode(picture.getvalue()).decode()
    return (
        f"<figure><figcaption><b>{escape(title)}.</b> {escape(caption)}</figcaption>"
        f'<img alt="{escape(title)}" src="data:image/png;base64,{source}"></figure>'
    )


def _figures(result: Result, keys: list[str]) -> Iterator[str]:
    rows = result.summary
    if len(rows) > 1 and rows["step_ms"].notna().any():
        yield _figure("Throughput against speed", "Up and right is better.", lambda ax: plots.throughput(result, ax))
    if rows["tokens_per_gpu"].nunique() > 1:
        yield _figure("Imbalance against batch", "1 is perfect balance.", lambda ax: plots.imbalance(result, ax))
    if rows["roof_tflops"].notna().any():
        caption = "Left of the ridge, reading weights sets the time, and extra visits cost little."
        yield _figure("Roofline", caption, lambda ax: plots.roofline(result, ax))

    worst = rows["max_over_mean"].idxmax()
    point = result.point(worst)
    which = f"The least balanced point: {describe(rows.loc[worst], keys, 60)}." if len(rows) > 1 else ""
    yield _figure("Spread of max/mean", which, lambda ax: plots.distribution(point, ax))
    if "gpu_visits" in point:
        yield _figure("Load by layer and GPU", which, lambda ax: plots.heat_map(point, ax))
    changing = rows[(rows["drift"] > 0) | (rows["interval"] > 0)]
    if not changing.empty:
        latest = changing["interval"].idxmax()
        which = describe(rows.loc[latest], keys, 60) if len(rows) > 1 else ""
        yield _figure("Imbalance over time", which, lambda ax: plots.over_time(result.point(latest), ax))
    if rows["imbalance_ms"].notna().any():
        caption = "The mean GPU's time, and what waiting for the slowest adds."
        yield _figure("Expert time", caption, lambda ax: plots.time_split(result, ax), 1.4 + 0.16 * min(len(rows), 30))


def _table(rows: pd.DataFrame, keys: list[str]) -> str:
    results = [name for name in _FORMATS if name in rows and (rows[name].fillna(0) != 0).any()]
    note = ""
    if len(rows) > _MOST_ROWS:
        by_throughput = "gpu_tokens_per_s" in results
        order = "gpu_tokens_per_s" if by_throughput else "max_over_mean"
        note = (
            f"<p>The {_MOST_ROWS} of {len(rows):,} points with the {'highest' if by_throughput else 'lowest'} {order}. "
            "<code>moecarlo analyze RESULT.h5 --format csv</code> prints them all.</p>"
        )
        rows = rows.sort_values(order, ascending=not by_throughput, kind="stable").head(_MOST_ROWS)
    cells = {"point": [str(number) for number in rows.index]}
    cells |= {key: [value_text(value) for value in rows[key]] for key in keys}
    for name in results:
        cells[name] = ["" if pd.isna(value) else _FORMATS[name].format(value) for value in rows[name]]
    if (rows["fits"] == 0).any():
        cells["fits"] = [{0: "no", 1: "yes"}.get(value, "") for value in rows["fits"]]
    head = "".join(f"<th>{escape(name)}</th>" for name in cells)
    lines = ("".join(f"<td>{escape(cell)}</td>" for cell in line) for line in zip(*cells.values(), strict=True))
    body = "\n".join(f"<tr>{line}</tr>" for line in lines)
    return f'{note}<div class="scroll"><table><thead><tr>{head}</tr></thead><tbody>\n{body}\n</tbody></table></div>'


def _list(items: Iterator[str] | list[str]) -> str:
    return "<ul>" + "".join(f"<li>{escape(item)}</li>" for item in items) + "</ul>"


def _notes(notes: list[str]) -> Iterator[str]:
    for kind, heading in (("warning: ", "Warnings"), ("assumes: ", "Assumptions"), ("note: ", "Notes")):
        if items := [note.removeprefix(kind) for note in notes if note.startswith(kind)]:
            yield f"<h2>{heading}</h2>{_list(items)}"


def render(path: str | os.PathLike[str]) -> str:
    """The report of a result file, as HTML."""
    with Result(path) as result:
        rows = result.summary
        keys = axes_of(rows) or ["ep", "requests_per_gpu"]
        shared = ["model", "hardware", "phase", "routing", "traffic", "placement", "dispatch"]
        if len(rows) == 1:
            shared += keys
        fixed = [key for key in shared if rows[key].nunique() == 1 and rows[key].iloc[0] != ""]
        subject = f"{len(rows):,} point{'s' if len(rows) > 1 else ''}: {describe(rows.iloc[0], fixed, 80)}"
        title = escape(result.path.name.encode(errors="replace").decode())
        return f"""<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="generator" content="moecarlo">
<meta name="viewport" content="width=device-width, initial-scale=1"><title>{title}: moecarlo</title>
<style>{resources.files("moecarlo").joinpath("report.css").read_text()}</style></head><body>
<h1>{title}</h1><p class="subject">{escape(subject)}</p>
<h2>Findings</h2>{_list(_findings(rows, keys))}
<h2>Plots</h2><div class="plots">{"".join(_figures(result, keys))}</div>
<h2>Points</h2>{_table(rows, keys)}
{"".join(_notes(result.notes))}
<details><summary>The sweep</summary><pre>{escape(result.sweep)}</pre></details>
</body></html>
"""
