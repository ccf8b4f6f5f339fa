"""What the job scripts in slurm/ run."""
