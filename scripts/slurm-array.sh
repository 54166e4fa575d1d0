#!/usr/bin/env bash
# One shard of a run per task of a Slurm job array:
#
#   sbatch --array=1-8 scripts/slurm-array.sh array --preset deepbench --budget none
#   rnnbench merge array/* --output deepbench
#
# Submit the same line again to resume what a time limit cut short. RNNBENCH names the program.
#SBATCH --job-name=rnnbench
#SBATCH --exclusive
#SBATCH --mem=0
set -euo pipefail

parent=${1:?usage: sbatch --array=1-N slurm-array.sh FOLDER RNNBENCH_OPTIONS...}
shift
: "${SLURM_ARRAY_TASK_ID:?submit this with sbatch --array=1-N}"
if ((SLURM_ARRAY_TASK_MIN != 1 || SLURM_ARRAY_TASK_MAX != SLURM_ARRAY_TASK_COUNT)); then
  echo "the array must be 1-N, where N is the number of shards" >&2
  exit 2
fi

folder="$parent/$SLURM_ARRAY_TASK_ID-of-$SLURM_ARRAY_TASK_COUNT"
if [ -e "$folder/results.json" ]; then
  exec "${RNNBENCH:-rnnbench}" --resume "$folder"
fi
exec "${RNNBENCH:-rnnbench}" "$@" --shard "$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT" --output "$folder"
