"""Parses and formats docs/performance.md, which is the only record of earlier runs' figures."""

import ast
import re
from dataclasses import dataclass
from pathlib import Path

BENCH_DIRECTORY = Path(__file__).parent
TOPIC_ORDER = (
    *("real_data", "search", "radii", "gmm", "quality", "selectors"),
    *("paper", "large", "costs", "sweep", "exact"),
)
INTRODUCTION = """\
# Performance

`python bench/report.py` writes this page from the results of the [benchmark suite](benchmarks.md).
Every timed result was also checked. A figure's target follows it in parentheses, and a missed
target is in bold. A speedup is a baseline's time divided by fairspread's. Each section ends with
its command and the [environment](#environments) that it was measured in."""
_FOOTER = re.compile(r"\n\n`pytest bench/(\S+) ([^`\n]*)` in (\[environment .*)\Z")
_ENVIRONMENT_HEADING = re.compile(r"### Environment (\d+)\n\n")


@dataclass
class Section:
    """The figures of one test function."""

    body: str
    """Markdown, from the heading up to the command."""
    options: str
    environments: list[str]
    """The Markdown description of each environment in which a case ran."""


def format_heading(level, docstring):
    title, _, text = docstring.partition("\n")
    return f"{'#' * level} {title.rstrip('.')}\n\n{text.strip()}".strip()


def find_benchmarks():
    """Yield each test file's docstring and test ids, in the order of the page."""

    def get_rank(path):
        topic = path.stem.removeprefix("test_")
        return TOPIC_ORDER.index(topic) if topic in TOPIC_ORDER else len(TOPIC_ORDER)

    for path in sorted(sorted(BENCH_DIRECTORY.glob("test_*.py")), key=get_rank):
        module = ast.parse(path.read_text(encoding="utf-8"))
        names = [node.name for node in module.body if isinstance(node, ast.FunctionDef)]
        yield ast.get_docstring(module) or path.stem, [f"{path.name}::{name}" for name in names]


def parse_page(text):
    """Return a dict from test ids to the sections of the page."""
    parts = [part.strip() for part in re.split(r"^(?=#+ )", text, flags=re.MULTILINE)]
    headings = filter(None, map(_ENVIRONMENT_HEADING.match, parts))
    environments = {match[1]: match.string[match.end() :] for match in headings}
    sections = {}
    for match in filter(None, map(_FOOTER.search, parts)):
        numbers = re.findall(r"#environment-(\d+)", match[3])
        body = match.string[: match.start()]
        sections[match[1]] = Section(body, match[2], [environments[n] for n in numbers])
    if len(sections) != len(re.findall(r"^`pytest bench/", text, re.MULTILINE)):
        raise ValueError("each section must end with its command and a link to its environment")
    return sections


def format_page(sections):
    """Return the page. Sections whose test function no longer exists are omitted."""
    blocks, environment_numbers = [INTRODUCTION], {}
    for docstring, test_ids in find_benchmarks():
        measured_ids = [test_id for test_id in test_ids if test_id in sections]
        blocks += [format_heading(2, docstring)] if measured_ids else []
        for test_id in measured_ids:
            section = sections[test_id]
            numbers = [
                environment_numbers.setdefault(environment, len(environment_numbers) + 1)
                for environment in section.environments
            ]
            links = " and ".join(f"[environment {n}](#environment-{n})" for n in numbers)
            blocks += [section.body, f"`pytest bench/{test_id} {section.options}` in {links}"]
    blocks.append("## Environments")
    blocks += [f"### Environment {n}\n\n{text}" for text, n in environment_numbers.items()]
    blocks.append((BENCH_DIRECTORY / "notes.md").read_text(encoding="utf-8").strip())
    return "\n\n".join(blocks) + "\n"
