"""The measured steps, and what the program makes of them."""

import json
from pathlib import Path

import pandas as pd
from harness import rows


def measured_and_predicted(data, command, flags=""):
    steps = pd.read_csv(data / "times" / "steps.tsv", sep="\t")
    cases = [case.dropna().items() for _, case in steps.loc[:, "model":"exchange"].iterrows()]
    lines = ["[[case]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in case) for case in cases]
    Path("s.toml").write_text("".join(lines))
    return steps, pd.DataFrame(rows(f"{command} s.toml --time-model kernels {flags}"))
