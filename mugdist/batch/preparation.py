"""Moved to commands/jobs.py."""

from mugdist.commands.jobs import Sources, check_sources, is_prepared

__all__ = ["Sources", "check_sources", "is_prepared"]
