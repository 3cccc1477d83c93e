"""What all sections of the campaign file share, and their mistakes as sentences."""

import unicodedata
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from liftline.pipelines.core.wording import choices
from liftline.pipelines.errors import InputError

Names = Annotated[list[str], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)]
ONE_OR_MANY = BeforeValidator(lambda given: given if isinstance(given, list) else [given] if given else [])
Share = Annotated[float, Field(gt=0, lt=1)]
# These go to a file system or a server, to which two ways of storing an accent are two names.
KEPT_AS_WRITTEN = {"name", "path", "table", "connection", "query", "models", "campaigns", "out", "suppress"}


def or_just(key: str) -> BeforeValidator:
    """Lets a section be written as the value of its main key alone."""
    return BeforeValidator(lambda given: given if isinstance(given, dict | Section) else {key: given})


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, str_strip_whitespace=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys_only(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        for key in given:
            if key not in cls.model_fields:
                raise ValueError(f"unknown key '{key}'. {choices(str(key), cls.model_fields)}")
        filled = {key: value for key, value in given.items() if not (isinstance(value, str) and not value.strip())}
        return {key: _normalised(key, value) for key, value in filled.items()}


def _normalised(key: str, value: Any) -> Any:
    """With each accent stored as the data's labels are (NFC)."""
    if isinstance(value, dict):
        return {_normalised(key, name): _normalised(str(name), each) for name, each in value.items()}
    if isinstance(value, list):
        return [_normalised(key, each) for each in value]
    if not isinstance(value, str):
        return value
    if "\0" in value:
        raise ValueError(f"'{key}' holds a null character. Remove it.")
    return value if key in KEPT_AS_WRITTEN else unicodedata.normalize("NFC", value)


def from_options[Checked: Section](section: type[Checked], options: dict[str, Any]) -> Checked:
    """Checks a command's options as a campaign file's are."""
    given = {key: value for key, value in options.items() if key in section.model_fields and value is not None}
    try:
        return section.model_validate(given)
    except ValidationError as error:
        raise InputError(in_sentences(error)) from error


def in_sentences(error: ValidationError) -> str:
    return " ".join(map(_sentence, error.errors()))


def _sentence(problem: Any) -> str:
    where = "".join(f"[{key + 1}]" if isinstance(key, int) else f".{key}" for key in problem["loc"] if key != 0)[1:]
    if problem["type"] == "missing":
        return f"'{where}' is missing. Add it."
    if problem["type"] == "model_type":
        return f"{where or 'the file'} must hold keys with values, as in 'key: value'."
    if problem["type"] == "value_error":
        return f"{where}: {problem['ctx']['error']}".removeprefix(": ")
    return f"{where}: {problem['msg']}, but it is {problem['input']!r}."
