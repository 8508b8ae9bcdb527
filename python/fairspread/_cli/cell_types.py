"""What the text of a cell represents."""

import re
from collections import Counter

import polars as pl

_DECIMAL = r"[-+]?\d*\.\d+(?:e[-+]?\d+)?"

# The first match wins, and a cell that matches none is "text". "number" and "vector" match more
# than can be parsed, so that a column of 1,234.5, 12 % or #REF! is refused instead of ignored.
_PATTERNS = {
    "missing": r"|-+|\?|n/?a|<na>|nan|null|none",
    "code": r"0\d+|0\d{3,}\.\d+",
    "ambiguous": r"0\d+\.\d+|\d{16,}",  # a zero-padded or very large number, or a code
    "number": (
        r"[(+\-−]?[$€£¥]?\s?[+\-−]?"
        r"(?:(?:\d+|\d{1,3}(?:[,.'\u2019\s]\d{2,3})*[,.'\u2019\s]\d{3})(?:\.\d*|,\d+)?|[.,]\d+)"
        r"(?:e[+\-]?\d+)?\s?[%$€£¥°)\-]?|[+\-]?inf(?:inity)?|#(?:n/a|[a-z/0]+[!?])"
    ),
    "vector": (
        r"(?:[a-z]+\()?[\[({]+\s*(?:np\.[a-z0-9]+\()?(?:[-+]?\.?\d|true|false|nan).*[\])}]"
        rf"|{_DECIMAL}(?:[\s,;|]+{_DECIMAL})+"
    ),
    "boolean": r"true|false|yes|no",
}
_REGEXES = {name: rf"(?is)^\s*(?:{pattern})\s*$" for name, pattern in _PATTERNS.items()}
_ANY_PATTERN = rf"(?is)^\s*(?:{'|'.join(_PATTERNS.values())})\s*$"


def classify_cell(cell: str) -> str:
    return next((name for name, regex in _REGEXES.items() if re.match(regex, cell)), "text")


def is_data(cell: str) -> bool:
    """Return whether `cell` is a number, a code or a vector, which a column name rarely is."""
    return classify_cell(cell) not in ("text", "missing", "boolean")


def count_cell_types(cells: pl.Series, numbers: pl.Series) -> Counter[str]:
    """Count the cells of each type but "missing". `numbers` is `cells` cast to Float64."""
    # Most cells are plain numbers or text, and are counted without matching each pattern.
    may_be_padded = (cells < "!") | ((cells >= "00") & (cells < "1"))  # faster than a regex
    is_plain = ((numbers.abs() < 1e15) & ~may_be_padded).fill_null(False)
    counts = Counter(number=int(is_plain.sum()))
    if counts["number"] < len(cells):
        cells = cells.filter(~is_plain).drop_nulls()
        matching = cells.filter(cells.str.contains(_ANY_PATTERN))
        counts["text"] = len(cells) - len(matching)
        for name, pattern in _REGEXES.items():
            remaining = matching.filter(~matching.str.contains(pattern))
            counts[name] += len(matching) - len(remaining)
            matching = remaining
        del counts["missing"]
    return counts
