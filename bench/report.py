"""Updates docs/performance.md and its plots from the results that `pytest bench` saved."""

import argparse
from pathlib import Path

import page
import plots
import results
from harness import TIERS
from machine import BLAS_HEADING
from summaries import summarize_results


def _get_environment_key(result):
    # The list of BLAS libraries depends on which tests ran earlier in the process.
    return repr([item for item in result.environment.items() if item[0] != BLAS_HEADING])


def _format_environments(saved_results):
    """Return a dict from environment keys to Markdown lists."""
    environments = {}
    for result in saved_results:
        facts = environments.setdefault(_get_environment_key(result), {})
        for heading, values in result.environment.items():
            facts.setdefault(heading, set()).update(values)
    return {
        key: "\n".join(
            f"- {heading}: {'; '.join(sorted(values, key=str.lower))}."
            for heading, values in facts.items()
            if values
        )
        for key, facts in environments.items()
    }


def _build_section(table, environments, output_directory):
    first = table[0]
    blocks = [page.format_heading(3, first.caption), *summarize_results(table)]
    if len(table) < first.case_count:
        blocks.append(f"Only {len(table)} of the {first.case_count} cases were run.")
    rows = results.collect_rows(table)
    for title, path in plots.save_plots(first.test_id, rows, output_directory / "images"):
        blocks.append(f"![{title}](images/{path.name})")
    keys = dict.fromkeys(map(_get_environment_key, table))
    return page.Section("\n\n".join(blocks), first.options, [environments[key] for key in keys])


def update_page(saved_results, output_directory, allow_partial=False):
    """Replace the sections that `saved_results` cover, and keep the others. Return a log."""
    path = output_directory / "performance.md"
    sections = page.parse_page(path.read_text(encoding="utf-8")) if path.exists() else {}
    (output_directory / "images").mkdir(parents=True, exist_ok=True)
    environments, log = _format_environments(saved_results), []
    known_ids = {test_id for _, test_ids in page.find_benchmarks() for test_id in test_ids}
    for test_id, table in results.group_by_function(saved_results).items():
        passed_count, case_count = sum(not r.message for r in table), table[0].case_count
        if test_id in sections and passed_count < case_count and not allow_partial:
            reason = f"{passed_count} of {case_count} cases passed; --partial overrides"
            log.append(f"Kept {test_id}: {reason}.")
        elif test_id in known_ids:
            sections[test_id] = _build_section(table, environments, output_directory)
            log.append(f"Updated {test_id}.")
    log += [f"Removed {test_id}: no such test." for test_id in sorted(sections.keys() - known_ids)]
    path.write_text(page.format_page(sections), encoding="utf-8")
    return log


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("patterns", nargs="*", metavar="TEXT", help="only the tests whose id contains TEXT")
    add("--tier", choices=TIERS, default="full", help="default: full")
    add("--output", type=Path, default=page.BENCH_DIRECTORY.parent / "docs", metavar="DIR")
    add("--partial", action="store_true", help="replace a section even if cases are missing")
    options = parser.parse_args()
    try:
        saved_results = [
            result
            for result in results.load_results(options.tier)
            if any(pattern in result.test_id for pattern in options.patterns or [""])
        ]
        if not saved_results:
            parser.error(f"no saved result matches; run `pytest bench --tier={options.tier}` first")
        print(*update_page(saved_results, options.output, options.partial), sep="\n")
    except ValueError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
