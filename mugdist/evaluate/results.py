"""A former home of these names."""

from typing import Any

from mugdist.storage import Json as Json


class Results(dict[str, Any]):
    @property
    def json(self) -> Json:
        return dict(self)
