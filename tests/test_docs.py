"""Every example in the README and the docs runs, each page in its own temporary directory."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import matplotlib
import pytest
from matplotlib import pyplot

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CODE_BLOCK_PATTERN = re.compile(r"^```(python|sh)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


def extract_examples(page):
    """Return `(language, line_offset, code)` for Python blocks, and shell blocks in command.md."""
    text = page.read_text(encoding="utf-8")
    blocks = [
        (m[1], text.count("\n", 0, m.start(2)), m[2]) for m in CODE_BLOCK_PATTERN.finditer(text)
    ]
    return [block for block in blocks if block[0] == "python" or page.name == "command.md"]


def run_python_block(page, line_offset, code, namespace):
    # Leading newlines make the line numbers in a traceback match those of `page`.
    exec(compile("\n" * line_offset + code, str(page), "exec"), namespace)


def run_shell_block(code):
    command = f'fairspread() {{ {shlex.quote(sys.executable)} -m fairspread "$@"; }}'
    script = f"set -e -o pipefail\n{command}\n{code}"
    result = subprocess.run(["bash", "-c", script], capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, f"{code}\n{result.stderr}"


def downloads_model(code):
    return "hf_hub_download" in code


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    yield
    pyplot.close("all")


@pytest.mark.parametrize("page", [*filter(extract_examples, PAGES)], ids=lambda page: page.name)
def test_examples_run(page):
    namespace = {"__name__": "__main__"}
    for language, line_offset, code in extract_examples(page):
        if language == "sh":
            run_shell_block(code)
        elif not downloads_model(code):
            run_python_block(page, line_offset, code, namespace)


def test_recipe_that_downloads_a_model():
    pytest.importorskip("onnxruntime")
    pytest.importorskip("tokenizers", minversion="1")
    from huggingface_hub.errors import LocalEntryNotFoundError

    page, namespace = ROOT / "docs" / "recipes.md", {}
    [(_, line_offset, code)] = (
        block for block in extract_examples(page) if downloads_model(block[2])
    )
    try:
        run_python_block(page, line_offset, code, namespace)
    except LocalEntryNotFoundError:
        pytest.skip("the model hub cannot be reached")
    assert namespace["picked"].alpha_max <= namespace["picked"].alpha < 2
