"""Ranks, their collectives, the row-sharded table and the replicated relations."""
