"""The job scripts and sweep files. In a checkout, `slurm` and `tune` here are links to its own."""
