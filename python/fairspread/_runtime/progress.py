"""One progress bar over a whole call."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from .errors import Argument, InputTypeError

_DISPLAY_DELAY_SECONDS = 1.0

type ProgressCallback = Callable[[float], None]
"""Called periodically with the completed fraction of the running kernel."""


class Progress:
    """Nested stages, each of which takes a fraction of what remains of the enclosing stage."""

    def __init__(self, show: object = False) -> None:
        if show not in (None, True, False):
            raise InputTypeError(
                t"{Argument('progress')} must be True, False or None, not {show!r}."
            )
        self._show = _is_interactive() if show is None else bool(show)
        self._display_time = time.monotonic() + (_DISPLAY_DELAY_SECONDS if show is None else 0)
        self._bar: Any = None
        self._name = ""
        self._start, self._end = 0.0, 1.0

    @contextmanager
    def stage(self, name: str | None, fraction: float) -> Iterator[None]:
        outer_name, outer_end = self._name, self._end
        end = self._start + fraction * (self._end - self._start)
        self._name, self._end = name or outer_name, end
        self.update(0)
        yield
        self._name, self._start, self._end = outer_name, end, outer_end

    def update(self, fraction_done: float) -> None:
        if not self._show or time.monotonic() < self._display_time:
            return
        position = self._start + fraction_done * (self._end - self._start)
        if self._bar is None:
            from tqdm.auto import tqdm

            layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}, {remaining} left"
            self._bar = tqdm(
                desc=self._name, total=1.0, initial=position, bar_format=layout, leave=False
            )
        self._bar.set_description_str(self._name, refresh=False)
        self._bar.update(max(0.0, min(position, 0.999) - self._bar.n))

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()


def _is_interactive() -> bool:
    return "ipykernel" in sys.modules or bool(getattr(sys.stderr, "isatty", bool)())
