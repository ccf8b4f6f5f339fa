"""Frozen, validated settings, and how files and arguments become them."""
