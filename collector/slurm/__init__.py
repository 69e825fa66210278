"""Slurm as the fan-out, for sites with no SSH to their nodes."""
