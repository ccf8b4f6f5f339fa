"""What surrounds a process on a cluster: Slurm, launchers, the network, memory limits."""
