"""The kinds of value that settings take."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

IMPORT_PATH = re.compile(r"[^\W\d]\w*(\.[^\W\d]\w*)*:[^\W\d]\w*")


def _not_yes_or_no(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("give a number")
    return value


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _distinct(values: list[Any]) -> list[Any]:
    if len(set(values)) < len(values):
        raise ValueError("list each entry once")
    return values


def one_of_or_import_path(*names: str) -> AfterValidator:
    def check(value: str) -> str:
        if value in names or IMPORT_PATH.fullmatch(value):
            return value
        raise ValueError(f"use {', '.join([*names, 'an import path such as my_module:Name'])}")

    return AfterValidator(check)


Number = BeforeValidator(_not_yes_or_no)
Count = Annotated[int, Field(ge=1), Number]
Natural = Annotated[int, Field(ge=0), Number]
Percent = Annotated[int, Field(ge=1, le=99), Number]
Share = Annotated[float, Field(ge=0, le=1), Number]
Positive = Annotated[float, Field(gt=0), Number]
Listed = BeforeValidator(_as_list)
Distinct = AfterValidator(_distinct)
Filled = Field(min_length=1)
ImportPath = Annotated[str, one_of_or_import_path()]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)
