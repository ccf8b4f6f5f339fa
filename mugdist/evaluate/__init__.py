"""PLANE with its controls, graph completion, and the similarity of words and phrases."""
