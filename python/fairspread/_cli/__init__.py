"""The `fairspread` command.

A file becomes a `Source` (sources.py), from which the options select the library's arguments
(request.py). The readers are imported on use, so `--help` and `demo` need no extra.
"""

import os
import sys
from collections.abc import Sequence

from .._runtime.extras import require_extra
from .arguments import build_parser
from .demo import format_demo
from .errors import format_error


def main(argv: Sequence[str] | None = None) -> int:
    args = build_parser().parse_args(argv)
    try:
        if args.command == "demo":
            write_stdout(format_demo())
            return 0
        with require_extra("cli", "Reading tables"):
            from .commands import run_command
        return run_command(args)
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        return 141
    except (ValueError, TypeError, OSError, MemoryError, ModuleNotFoundError) as error:
        print(f"fairspread: error: {format_error(error)}", file=sys.stderr)
        return 1


def write_stdout(text: str) -> None:
    """Write all of `text` as UTF-8, or raise OSError."""
    remaining = memoryview(text.encode())
    try:
        while remaining:  # an unbuffered stream may accept only a part, which print() ignores
            remaining = remaining[sys.stdout.buffer.write(remaining) :]
        sys.stdout.buffer.flush()
    except OSError as error:
        # Otherwise the interpreter's flush at exit reports the error a second time.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise OSError(error.errno, error.strerror, "standard output") from error
