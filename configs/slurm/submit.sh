#!/usr/bin/env bash
# Runs a sweep as a Slurm job array, and merges the shards when all have succeeded.
#
#   submit.sh [serve] SWEEP.toml SHARDS [SBATCH OPTIONS...]
#
# The sweep's folder must be on a file system that the nodes share. If a shard fails or runs out of time, submit again:
# finished points are not sampled twice.
set -euo pipefail
command=run
[[ ${1:-} != serve ]] || { command=serve; shift; }
sweep=$(realpath "${1:?usage: submit.sh [serve] SWEEP.toml SHARDS [SBATCH OPTIONS...]}")
shards=${2:?give the number of shards}
shift 2
program=$(command -v moecarlo)

array=$(sbatch --parsable --job-name=moecarlo --array="0-$((shards - 1))" "$@" /dev/stdin "$program" "$command" "$sweep" <<'JOB'
#!/usr/bin/env bash
exec "$1" "$2" "$3" --shard auto
JOB
)

sbatch --job-name=moecarlo-merge --dependency="afterok:${array%%;*}" --kill-on-invalid-dep=yes "$@" \
  /dev/stdin "$program" "${sweep%.*}" "$shards" <<'JOB'
#!/usr/bin/env bash
exec "$1" merge "$2".*-of-"$3".h5 -o "$2.h5"
JOB
