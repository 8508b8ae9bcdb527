"""Exceptions for invalid input, with fields from which a front end can word its own message.

A message is a template string. Its `Argument`, `Location` and `PythonOnly` values stay objects, so
the command can print `--alpha 1.2` where the library prints `alpha=1.2`.
"""

import math
import reprlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from string.templatelib import Template, convert
from typing import Any

_BOUNDED_REPR = reprlib.Repr(maxstring=60, maxother=60)


@dataclass(frozen=True)
class Argument:
    """A parameter of a public function, with the value that it has or should have."""

    name: str
    value: str | float | None = None

    def format_value(self) -> str:
        return f"{self.value:.10g}" if isinstance(self.value, float) else str(self.value)

    def __str__(self) -> str:
        if self.value is None:
            return self.name
        if isinstance(self.value, str):
            return f"{self.name}={self.value!r}"
        return f"{self.name}={'math.inf' if self.value == math.inf else self.format_value()}"


@dataclass(frozen=True)
class Location:
    """A zero-based row of the input, or one entry of it."""

    row: int
    column: int | None = None

    def __str__(self) -> str:
        return f"row {self.row}" + ("" if self.column is None else f", column {self.column}")


@dataclass(frozen=True)
class PythonOnly:
    """Text that applies to Python callers alone. The message is complete without it."""

    text: str

    def __str__(self) -> str:
        return self.text


type Field = Argument | Location | PythonOnly
type Message = Template | str

X_ARGUMENT = Argument("X")


class InputError(Exception):
    """Invalid input.

    Attributes
    ----------
    argument : str or None
        The first parameter that the message names.
    row, column : int or None
        The first location that the message names.
    parts : tuple
        The message, as text and fields.
    """

    def __init__(self, message: Message) -> None:
        self.parts = tuple(_split_message(message))
        super().__init__(self.format_message(str))
        location = next((part for part in self.parts if isinstance(part, Location)), None)
        self.argument = next((part.name for part in self.parts if isinstance(part, Argument)), None)
        self.row = None if location is None else location.row
        self.column = None if location is None else location.column

    def format_message(self, format_field: Callable[[Field], str]) -> str:
        return "".join(part if isinstance(part, str) else format_field(part) for part in self.parts)


class InputValueError(InputError, ValueError):
    pass


class InputTypeError(InputError, TypeError):
    pass


def abbreviate(value: Any) -> str:
    """`repr(value)` at a bounded length, for quoting user data in a message."""
    return _BOUNDED_REPR.repr(value)


def _split_message(message: Message) -> Iterator[str | Field]:
    for item in [message] if isinstance(message, str) else message:
        if isinstance(item, str):
            yield item
        elif isinstance(item.value, Argument | Location | PythonOnly):
            yield item.value
        elif isinstance(item.value, Template):
            yield from _split_message(item.value)
        elif item.conversion == "r":
            yield abbreviate(item.value)
        else:
            yield format(convert(item.value, item.conversion), item.format_spec)
