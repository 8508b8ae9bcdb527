import json
import shlex
import subprocess

import pytest

from fairspread._cli import main


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(capsys):
    """Runs a command line in this process."""

    def run_command(line):
        try:
            status = main(shlex.split(line))
        except SystemExit as stop:
            status = stop.code
        return subprocess.CompletedProcess(line, status, *capsys.readouterr())

    return run_command


@pytest.fixture
def run_json(run):
    """Runs a command line that must succeed, with --json, and returns the parsed output."""

    def run_command(line):
        result = run(f"{line} --json")
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    return run_command


@pytest.fixture
def run_error(run):
    """Runs a command line that must fail with one line, and returns that line."""

    def run_command(line):
        result = run(line)
        assert result.returncode in (1, 2), result.stdout
        assert result.stdout == ""
        assert result.stderr.count("\n") == 1, result.stderr
        return result.stderr

    return run_command
