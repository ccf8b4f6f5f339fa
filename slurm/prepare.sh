#!/usr/bin/env bash
# Prepares the dataset with MPI (docs/cluster.md). `slurm/prepare.sh --help` lists the arguments.
#
#   sbatch [--ntasks=16 --mem-per-cpu=1G ...] slurm/prepare.sh [--kg DIR] [--corpus FILE...]
#
#SBATCH --job-name=mugdist-prepare
#SBATCH --open-mode=append

trap 'export MUGDIST_WARNED=1' USR1 # the warning can come in the job's first second
# Under sbatch, $0 is Slurm's copy.
export MUGDIST_CHECKOUT=${MUGDIST_CHECKOUT:-${SLURM_SUBMIT_DIR:-$(dirname "$0")/..}}
source "$MUGDIST_CHECKOUT/slurm/start.sh" prepare "$@"
echo "error: submit this from the checkout's root, or set MUGDIST_CHECKOUT" >&2
exit 1
