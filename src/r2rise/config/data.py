"""Settings of the demonstrations."""

from typing import Annotated, Literal

from r2rise.config.fields import Count, Distinct, Filled, Listed, Section


class DataSettings(Section):
    demos: str | None = None
    action_scale: Literal["environment", "unit"] | None = None
    observation_keys: Annotated[list[str], Listed, Distinct, Filled] | None = None
    snippet: Count = 10
