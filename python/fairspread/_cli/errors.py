"""Error messages in terms of the command's options."""

from collections.abc import Callable

from .._runtime.errors import Argument, Field, InputError, Location, PythonOnly

# The library's parameters that are not spelled --parameter-name here.
_OPTION_NAMES = {"X": "the data", "k": "-k", "sample_weight": "--weight", "groups": "--group"}
_OPTION_NAMES |= {"indices": "PICKS", "n_bits": "--packed-bits"}


class UsageError(ValueError):
    """An invalid file or option."""


def format_error(error: Exception, format_location: Callable[[Location], str] = str) -> str:
    """Return a one-line message."""

    def format_field(field: Field) -> str:
        if isinstance(field, Argument):
            option = _OPTION_NAMES.get(field.name, f"--{field.name.replace('_', '-')}")
            return option if field.value is None else f"{option} {field.format_value()}"
        return format_location(field) if isinstance(field, Location) else ""

    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    if not isinstance(error, InputError):
        return str(error).partition("\n")[0] or type(error).__name__
    message = error.format_message(format_field)
    if any(isinstance(part, PythonOnly) and "PackedBits" in part.text for part in error.parts):
        message += " If the values are bytes of 8 bits each, pass --packed-bits."
    return message
