"""Keeping things on a disk that is shared and may fail: manifests, locks and scratch."""

import os

PathLike = str | os.PathLike[str]  # a path as a user gives it in Python
