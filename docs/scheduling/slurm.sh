#!/bin/bash
# Usage: docs/scheduling/slurm.sh STORE SHARDS SCENARIO... [OPTION...]
# Submits a job array that measures the shards, and a job that merges, checks and reports.
# Run it from a folder that the nodes share, with coldwarm on PATH. sbatch reads SBATCH_PARTITION,
# SBATCH_GRES and SBATCH_TIMELIMIT from the environment.
set -euo pipefail

case ${COLDWARM_STAGE:-submit} in
  submit)
    (($# >= 3)) || { sed -n 's/^# //; 2,5p' "$0" >&2; exit 2; }
    export COLDWARM_STORE=$1 COLDWARM_SHARDS=$2
    shift 2
    mkdir -p "$COLDWARM_STORE/shards"
    COLDWARM_PARTS=$(mktemp -d "$COLDWARM_STORE/shards/$(date -u +%Y%m%d)-XXXXXX")
    export COLDWARM_PARTS
    # Compiling is CPU work, so each shard gets a whole node.
    array=$(COLDWARM_STAGE=measure sbatch --parsable --array="1-$COLDWARM_SHARDS" --nodes=1 \
      --exclusive --job-name=coldwarm --output="$COLDWARM_PARTS/%a.log" "$0" "$@")
    # afterany: a shard that failed is news too.
    COLDWARM_STAGE=merge sbatch --dependency="afterany:${array%%;*}" --job-name=coldwarm-check \
      --mail-type=FAIL --output="$COLDWARM_PARTS/check.log" "$0"
    ;;
  measure)
    exec coldwarm run "$@" --shard "$SLURM_ARRAY_TASK_ID/$COLDWARM_SHARDS" \
      --json "$COLDWARM_PARTS/$SLURM_ARRAY_TASK_ID.json"
    ;;
  merge)
    merged=0 checked=0
    coldwarm merge "$COLDWARM_PARTS" --store "$COLDWARM_STORE" || merged=$?
    ((merged != 2)) || exit 2
    coldwarm check "$COLDWARM_STORE" || checked=$?
    coldwarm report "$COLDWARM_STORE" --html "$COLDWARM_STORE/report.html"
    exit $((merged ? merged : checked))
    ;;
esac
