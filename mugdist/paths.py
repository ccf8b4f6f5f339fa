"""The type of a path that a user gives in Python."""

import os

PathLike = str | os.PathLike[str]
