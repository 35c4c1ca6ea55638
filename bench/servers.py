"""Times serve and size."""

import peers
from commands import Runner

R1 = "--model deepseek-v3 --hardware gb200 --engine trtllm --weight-format nvfp4 --routing lognormal"
LENGTHS = "--input-tokens 1000 --output-tokens 1000"
POOLS = f"serve {R1} --prefill-layout dep4 --prefill-instances 2 --decode-layout dep32 {LENGTHS} --length-spread 0.1"
TARGETS = "--max-ttft-ms 2000 --max-tpot-ms 33"
SIZES = {
    "one node": "size --model qwen3-235b-a22b --weight-format fp8 --hardware h100 --engine vllm --gpus 8 "
    "--input-tokens 1000 --output-tokens 500 --max-ttft-ms 1000 --max-tpot-ms 33",
    "72 GPUs": f"size {R1} {LENGTHS} {TARGETS} --gpus 72",
    "a demand for some 7,000 GPUs": f"size {R1} {LENGTHS} {TARGETS} --request-rate 35000",
}
FEW, MANY = 100_000, 1_000_000


def report(run: Runner) -> None:
    words = f"{POOLS} --concurrency 4096 --no-ranges --threads 1 --requests"
    (short, small), (long, large) = run.side_by_side(f"{words} {FEW}", f"{words} {MANY}", rounds=3)
    numpy_us = peers.numpy_multinomial(384, 6, 64 * 240)
    print(f"serve, a million requests on one thread: {long:.1f} s, or {MANY / long:,.0f} a second")
    print(f"  {numpy_us * MANY / long / 1e6:.1f} in the time of NumPy's multinomial at the reference point")
    print(
        f"  {long / short:.1f}x the time of a tenth as many; {1e6 * (large - small) / (MANY - FEW):.0f} bytes for each"
    )
    print(f"serve, 640 requests with ranges: {run.side_by_side(f'{POOLS} --concurrency 64')[0][0]:.2f} s")
    for name, words in SIZES.items():
        seconds, megabytes = run.once(words)
        print(f"size, {name}: {seconds:.1f} s and {megabytes:.0f} MB", flush=True)
