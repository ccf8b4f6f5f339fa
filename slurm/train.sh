#!/usr/bin/env bash
# One training on all nodes of the job (docs/cluster.md). `slurm/train.sh --help` lists the arguments.
#
#   sbatch [--nodes=2 --gpus-per-node=4 --cpus-per-gpu=4 ...] slurm/train.sh [DATASET] [KEY=VALUE...]
#
#SBATCH --job-name=mugdist-train
#SBATCH --signal=B:USR1@180
#SBATCH --requeue
#SBATCH --open-mode=append

trap 'export MUGDIST_WARNED=1' USR1 # the warning can come in the job's first second
# Under sbatch, $0 is Slurm's copy.
export MUGDIST_CHECKOUT=${MUGDIST_CHECKOUT:-${SLURM_SUBMIT_DIR:-$(dirname "$0")/..}}
source "$MUGDIST_CHECKOUT/slurm/start.sh" train "$@"
echo "error: submit this from the checkout's root, or set MUGDIST_CHECKOUT" >&2
exit 1
