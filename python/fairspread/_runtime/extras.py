"""Optional dependencies."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def require_extra(extra: str, purpose: str) -> Iterator[None]:
    """Wrap imports, so that the error for a missing package names the extra that installs it."""
    try:
        yield
    except ModuleNotFoundError as error:
        package = (error.name or "a package").partition(".")[0]
        raise ModuleNotFoundError(
            f"{purpose} needs {package}, which is not installed. In your clone of fairspread, "
            f'run: pip install ".[{extra}]"',
            name=error.name,
        ) from error
