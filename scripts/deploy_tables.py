"""Prints the tables of docs/deploy.md.

python3 scripts/deploy_tables.py build/moecarlo TABLES
"""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from fitting import Program, program_and_tables

RULE = (
    "deploy --model deepseek-v4.1-flash --hardware gb200 --input-tokens 4000 --output-tokens 1000 "
    "--tokens-per-request 4 --min-user-speed 150 --routing lognormal"
)
RULE_CASES = ("--gpus 72", "--gpus 72 --ep 48", "--gpus 72 --ep 64", "--gpus 720", "--gpus 720 --ep 72")
LEAST_SPEED = 20
GPUS = 72
# The runs' output is 1,024 tokens at most, and 922 on average.
OUTPUT_TOKENS = 922


def beside_the_rule(program: Program) -> Iterator[str]:
    for flags in RULE_CASES:
        ours = program.ask(*RULE.split(), *flags.split()).iloc[0]
        yield f"| `{flags}` | {ours.decode_ep} | {ours.prefill_ep} | {ours.output_tokens_per_s_per_gpu:,.0f} |"


def best_measured(tables: Path) -> pd.DataFrame:
    """For each GPU, format and context, the step without speculation that gave the most at a usable speed."""
    steps = pd.read_csv(tables / "steps.tsv", sep="\t").query("use == 'fit' and tokens_per_request == 1")
    steps = steps.assign(speed=1000 / steps.step_ms, throughput=1000 * steps.requests_per_gpu / steps.step_ms)
    steps = steps[(steps.speed >= LEAST_SPEED) & steps.hardware.isin(["h200", "b200", "gb200"])]
    return steps.loc[steps.groupby(["hardware", "weight_format", "context"]).throughput.idxmax()]


def beside_measurements(program: Program, tables: Path) -> Iterator[str]:
    for step in best_measured(tables).to_dict("records"):
        keys = {name: step[name] for name in ("model", "hardware", "engine", "routing")}
        keys |= {name: step[name] for name in ("weight_format", "dense_format", "kv_format")}
        keys |= {"input_tokens": step["context"] - OUTPUT_TOKENS // 2, "output_tokens": OUTPUT_TOKENS}
        ours = program.price("deploy", [keys | {"gpus": GPUS, "min_user_speed": step["speed"], "steps": 128}]).iloc[0]
        throughput = ours.decode_requests_per_gpu * ours.user_tokens_per_s
        yield (
            f"| {step['hardware']}, {step['weight_format']}, {step['engine']} | {step['context']:,} | "
            f"{step['speed']:.1f} | {step['ep']}, {step['requests_per_gpu']} | {step['throughput']:,.0f} | "
            f"{ours.decode_ep}, {ours.decode_requests_per_gpu} | {throughput:,.0f} | "
            f"{throughput / step['throughput']:.2f} |"
        )


def main() -> None:
    with program_and_tables(__doc__) as (program, tables):
        print(*beside_the_rule(program), "", *beside_measurements(program, tables), sep="\n")


if __name__ == "__main__":
    main()
