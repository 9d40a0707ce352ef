"""A provisional figure, from while a backbone is still reading the images."""

from dataclasses import dataclass
from typing import Any

from imgtui.engine.metrics.score import Headline


@dataclass(frozen=True)
class Estimate:
    # The training images that a head has learned from so far.
    learned: int
    # On the validation images that have been read so far.
    headline: Headline

    def to_json(self) -> dict[str, Any]:
        return {"learned": self.learned, "headline": self.headline.to_json()}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Estimate":
        return cls(stored["learned"], Headline.from_json(stored["headline"]))
