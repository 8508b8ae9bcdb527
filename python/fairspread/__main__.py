"""`python -m fairspread` is the `fairspread` command."""

from ._cli import main

if __name__ == "__main__":
    raise SystemExit(main())
