"""Searching settings with Ray Tune. Reading a sweep's results needs no Ray."""
