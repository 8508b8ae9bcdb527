import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import fairspread
import fairspread.reference


@pytest.fixture(params=[fairspread, fairspread.reference], ids=["compiled", "reference"])
def library(request):
    """Runs a test once on `fairspread` and once on `fairspread.reference`."""
    return request.param


@pytest.fixture
def run_python():
    """Runs `code`, which may import `common`, in a subprocess with extra environment variables."""

    def run_code(code, *, check=True, **environment):
        process = subprocess.run(
            [sys.executable, "-B", "-c", textwrap.dedent(code)],
            cwd=Path(__file__).parent,
            env=os.environ | environment,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert process.returncode == 0 or not check, process.stderr
        return process

    return run_code
