#!/usr/bin/env bash
# A sweep on all nodes of the job (docs/cluster.md). `slurm/sweep.sh --help` lists the arguments.
#
#   sbatch [--nodes=2 --gpus-per-node=4 --cpus-per-gpu=4 ...] slurm/sweep.sh [FILE] [KEY=VALUE...]
#
#SBATCH --job-name=mugdist-sweep
#SBATCH --signal=B:USR1@180
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --no-kill

trap 'export MUGDIST_WARNED=1' USR1 # the warning can come in the job's first second
# Under sbatch, $0 is Slurm's copy.
export MUGDIST_CHECKOUT=${MUGDIST_CHECKOUT:-${SLURM_SUBMIT_DIR:-$(dirname "$0")/..}}
source "$MUGDIST_CHECKOUT/slurm/start.sh" sweep "$@"
echo "error: submit this from the checkout's root, or set MUGDIST_CHECKOUT" >&2
exit 1
