"""PLANE, graph completion and word similarity."""
