from __future__ import annotations

import pandas as pd

from moecarlo._errors import InputError
from moecarlo._keys import swept_keys, with_flags_as_words
from moecarlo._result import Result
from moecarlo._steps import best_first

# More would make a page that a browser cannot draw.
MOST_POINTS = 20_000
# A best point is chosen for each combination of these.
_CHOSEN_FOR = ["model", "hardware", "phase"]


class Study:
    """A result as the report sees it.

    `rows` are its points, those that qualify first and then the best first. Of a deployment they are the decode pool's.
    `groups` has the rows of each model, hardware and phase, and `chosen` the points that the answer names.
    """

    def __init__(self, result: Result, min_user_speed: float | None) -> None:
        self.result = result
        rows = with_flags_as_words(result.summary)
        self.deployments = result.deployments
        if not self.deployments.empty:
            rows = rows[rows["phase"] == "decode"]
        targets = rows.get("min_user_speed", pd.Series(float("nan"), rows.index))
        if min_user_speed is not None:
            if not self.deployments.empty and not (targets == min_user_speed).all():
                raise InputError(
                    f"{result.path} holds deployments that were not searched for min_user_speed = {min_user_speed:g}; "
                    "give that to deploy, or leave it out here"
                )
            targets = pd.Series(min_user_speed, rows.index)
        self.keys = swept_keys(rows)
        self.count = len(rows)
        fast_enough = targets.isna() | (rows["user_tokens_per_s"] >= targets)
        rows = rows.assign(min_user_speed=targets, meets_target=fast_enough.astype(float).where(targets.notna()))
        rows = best_first(rows.assign(qualifies=fast_enough & (rows["fits"] != 0)))
        rows = rows.sort_values("qualifies", ascending=False, kind="stable")
        self.groups = [group for _, group in rows.groupby(_CHOSEN_FOR, sort=False)]
        firsts = [group.index[0] for group in self.groups]
        self.chosen = firsts if self.deployments.empty else list(self.deployments["decode_point"])
        self.rows = rows[rows.index.isin([*rows.index[:MOST_POINTS], *self.chosen])]
