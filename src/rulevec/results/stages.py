"""What a stage records of itself."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, kw_only=True)
class StageRecord:
    name: str
    trained: tuple[str, ...]
    """Of `embeddings` and `backbone`."""
    max_scale: int
    """The largest scale of its views, or 0 for any."""
    stopped: bool = False
    """Whether it ended before its last step, because the demonstrations were fitted."""

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "StageRecord":
        return cls(
            name=data["name"],
            trained=tuple(data["trained"]),
            max_scale=data["max_scale"],
            stopped=data.get("stopped", False),
        )
