"""Settings of the demonstrations."""

from typing import Annotated, Any, Literal

from pydantic import Field, ValidationError, ValidatorFunctionWrapHandler, WrapValidator

from r2rise.config.fields import Count, Distinct, Filled, Listed, Number, Section


def _or_else(advice: str) -> WrapValidator:
    """One complaint for a setting with several forms, in place of one for each form."""

    def check(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        try:
            return validate(value)
        except ValidationError:
            raise ValueError(advice) from None

    return WrapValidator(check)


Text = Annotated[str, Filled]
Paths = Annotated[Text | Annotated[list[Text], Filled, Distinct], _or_else("give a path, or a list of different paths")]
Groups = Annotated[Text | Annotated[list[Text], Filled], _or_else("give a column, a CSV file or a list of labels")]
Snippet = Annotated[Count | Literal["episode"], _or_else("give a whole number of frames from 1, or `episode`")]


class DataSettings(Section):
    demos: Paths | None = None
    action_scale: Literal["environment", "unit"] | None = None
    observation_keys: Annotated[list[str], Listed, Distinct, Filled] | None = None
    observation_pairs: dict[str, Annotated[list[str], Listed, Filled]] = {}
    image_size: Annotated[int, Field(ge=16), Number] = 96
    snippet: Snippet = 10
    groups: Groups | None = None
