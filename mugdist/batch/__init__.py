"""Moved to commands/jobs.py."""
