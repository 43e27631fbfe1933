"""The scale of a chart that the page's template draws."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any


@dataclasses.dataclass(frozen=True)
class Axis:
    low: float
    high: float

    @classmethod
    def around(cls, intervals: Sequence[Mapping[str, Any]], zero: bool = False, means_first: bool = False) -> "Axis":
        """With `means_first`, an interval so wide that it would flatten the lines runs off the axis instead."""
        means = [each["mean"] for each in intervals if each["mean"] is not None] + [0.0] * zero or [0.0]
        ends = means + [each[end] for each in intervals for end in ("low", "high") if each[end] is not None]
        reach = (max(means) - min(means)) / 2 if means_first and max(means) > min(means) else math.inf
        low, high = max(min(ends), min(means) - reach), min(max(ends), max(means) + reach)
        margin = 0.04 * (high - low) or 1.0
        return cls(low - margin, high + margin)

    def at(self, value: float) -> float:
        """In percent of the axis."""
        return round(min(100, max(0, 100 * (value - self.low) / (self.high - self.low))), 2)

    @property
    def ticks(self) -> list[float]:
        rough = (self.high - self.low) / 6
        power = 10 ** math.floor(math.log10(rough))
        step = power * next(factor for factor in (1, 2, 5, 10) if factor * power >= rough)
        return [i * step for i in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)]
