"""Negatives, the schedule, the trainer, and checkpoints."""
