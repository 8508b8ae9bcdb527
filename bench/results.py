"""Results as JSON files, one for each test case, and as Markdown tables."""

import itertools
import json
import operator
import re
from collections import Counter
from dataclasses import asdict, dataclass
from pathlib import Path

from harness import Measurement

RESULTS_DIRECTORY = Path(__file__).parent / "results"


@dataclass
class Result:
    """What one test case recorded."""

    file: str
    function: str
    case: str
    case_index: int
    case_count: int
    """The number of cases of the function, including those that were deselected."""
    caption: str
    """The function's docstring."""
    options: str
    environment: dict[str, list[str]]
    rows: list[dict]
    message: str | None
    """Why the case was skipped, or that it failed."""

    @property
    def test_id(self):
        return f"{self.file}::{self.function}"

    def save(self, tier):
        name = re.sub(r"[^\w.=-]+", "_", f"{self.function} {self.case}".strip())
        path = RESULTS_DIRECTORY / tier / Path(self.file).stem / f"{name}.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        rows = [{heading: _encode_cell(cell) for heading, cell in row.items()} for row in self.rows]
        path.write_text(json.dumps(asdict(self) | {"rows": rows}, default=lambda x: x.item()))


def _encode_cell(cell):
    if isinstance(cell, Measurement):
        return {"value": cell, **vars(cell), "meets_target": cell.meets_target}
    return cell


def _decode_cell(fields):
    if fields.keys() == {"value", "unit", "minimum", "maximum", "meets_target"}:
        return Measurement(fields["value"], fields["unit"], fields["minimum"], fields["maximum"])
    return fields


def _load_result(path):
    try:
        return Result(**json.loads(path.read_text(), object_hook=_decode_cell))
    except (TypeError, ValueError) as error:
        raise ValueError(f"{path} is not a result of this suite's version; delete it") from error


def load_results(tier):
    return [_load_result(path) for path in sorted((RESULTS_DIRECTORY / tier).glob("*/*.json"))]


def group_by_function(results):
    """Return a dict from each test id to its results, in the order of the cases."""
    tables = {result.test_id: [] for result in results}
    for result in sorted(results, key=lambda result: result.case_index):
        tables[result.test_id].append(result)
    return tables


def collect_rows(results):
    return [row for result in results for row in result.rows]


def group_rows(rows, *headings):
    """Group the rows by their values under `headings`, in order of first appearance."""
    groups, get_key = {}, operator.itemgetter(*headings)
    for row in rows:
        groups.setdefault(get_key(row), []).append(row)
    return groups


def collect_messages(results):
    counts = Counter(result.message for result in results if result.message)
    return [text + (f" ({count} cases)" if count > 1 else "") for text, count in counts.items()]


def format_table(rows):
    """Return an aligned Markdown table. Headings that start with "_" are omitted."""
    headings = [name for name in dict.fromkeys(itertools.chain(*rows)) if name[0] != "_"]
    lines = [headings, *([_format_cell(row.get(heading)) for heading in headings] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(
        f"| {' | '.join(map(str.ljust, line, widths, strict=True))} |" for line in lines
    )


def _format_cell(cell):
    if cell is None:
        return "–"
    if isinstance(cell, bool):
        return "yes" if cell else "no"
    if isinstance(cell, (str, Measurement)):
        return str(cell)
    return str(Measurement(cell)) if isinstance(cell, float) else f"{cell:,}"
