"""The page that `moecarlo report` writes: one HTML file that needs nothing else."""

from __future__ import annotations

import json
import os
from html import escape
from importlib import resources

import pandas as pd
from plotly.offline import get_plotlyjs

from moecarlo._keys import describe, value_text
from moecarlo._result import Result, settings_of
from moecarlo.report._answer import answer_html
from moecarlo.report._data import page_data
from moecarlo.report._study import Study
from moecarlo.report._table import table_html

__all__ = ["render"]

# The browser itself then refuses any request.
_POLICY = "default-src 'none'; script-src 'unsafe-inline' 'unsafe-eval'; style-src 'unsafe-inline'; img-src data: blob:"
_ONE_POOL = "<p>Below, figures are the decode pool's alone, at the best two widths and at other batches.</p>"
_MOST_NAMES = 4
_MOST_VALUES = 8


def _own_file(name: str) -> str:
    return resources.files(__name__).joinpath(name).read_text(encoding="utf-8")


def _names(column: pd.Series, plural: str) -> str:
    names = [value_text(name) for name in column.unique() if name]
    if len(names) > _MOST_NAMES:
        return f"{len(names)} {plural}"
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def _title(rows: pd.DataFrame) -> str:
    model = _names(rows["model"], "models")
    if not model:
        model = f"{_names(rows['experts'], 'numbers of')} experts"
    return f"{model} on {_names(rows['hardware'], 'kinds of GPU')}" if rows["expert_ms"].notna().any() else model


def _subject(study: Study) -> str:
    rows = study.rows
    shared = [
        "phase",
        "input_tokens",
        "output_tokens",
        "context",
        "routing",
        "traffic",
        "placement",
        "dispatch",
        "time_model",
    ]
    fixed = [key for key in shared if key in rows and rows[key].nunique() == 1 and rows[key].iloc[0] not in ("", 0)]
    kind = "sampled" if study.result.has_samples else "at the mean load"
    return f"{study.count:,} point{'s' * (study.count > 1)}, {kind}: {describe(rows.iloc[0], fixed)}"


def _list(items: list[str]) -> str:
    return "<ul>" + "".join(f"<li>{escape(item)}</li>" for item in items) + "</ul>" if items else ""


def _notes(result: Result, kind: str) -> list[str]:
    notes = result.note_table
    return list(notes.loc[notes["kind"] == kind, "text"])


def _given(result: Result) -> list[str]:
    """Any of them may be a guess, so all are listed."""
    settings = settings_of(result.sweep).items()
    return [
        f"{key} = {'; '.join(texts[:_MOST_VALUES])}{'; …' * (len(texts) > _MOST_VALUES)}" for key, texts in settings
    ]


def _section(heading: str, items: list[str]) -> str:
    return f"<h2>{heading}</h2>{_list(items)}" if items else ""


def render(path: str | os.PathLike[str], min_user_speed: float | None = None) -> str:
    """The report of a result file, as HTML. The speed target defaults to the one that the file was made with."""
    with Result(path) as result:
        study = Study(result, min_user_speed)
        title = escape(_title(study.rows))
        pool = "" if result.deployments.empty else _ONE_POOL
        # With no "<" in it, no name can end the script element.
        data = json.dumps(page_data(study), allow_nan=False, separators=(",", ":")).replace("<", "\\u003c")
        return f"""<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="generator" content="moecarlo">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}"><link rel="icon" href="data:,">
<meta name="viewport" content="width=device-width, initial-scale=1"><title>{title}</title>
<style>{_own_file("page.css")}</style></head><body>
<h1>{title}</h1><p class="quiet">{escape(_subject(study))}</p>
<section id="answer"><h2>The answer</h2>{answer_html(study)}{_section("Warnings", _notes(result, "warning"))}</section>
<noscript><p class="quiet">The plots need scripts, which are off.</p></noscript>
<section id="explore" hidden><h2>Explore</h2>{pool}<div id="controls"></div><p id="status" class="quiet"></p>
<div id="plots" class="plots"></div>
<h2>The chosen point</h2><p id="chosen"></p><dl id="figures"></dl><div id="details" class="plots"></div></section>
<h2>Points</h2>{table_html(study)}
<section id="assumptions">{_section("Assumptions", _notes(result, "assumes"))}
<p>These keys were given, and are taken as true:</p><div class="keys">{_list(_given(result))}</div></section>
{_section("Notes", _notes(result, "note"))}
<details><summary>The sweep, from {escape(result.path.name.encode(errors="replace").decode())}</summary>
<pre>{escape(result.sweep)}</pre></details>
<script type="application/json" id="data">{data}</script>
<script>{get_plotlyjs()}</script>
<script>"use strict";{_own_file("plots.js")}{_own_file("page.js")}</script>
</body></html>
"""
