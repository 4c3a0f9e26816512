import sys

import pytest

from stapes.cli import main


@pytest.fixture
def stapes(monkeypatch, capsys, tmp_path):
    """Run the command in this process, in an empty folder, and give its status, output and lines of errors."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["stapes", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            main()
        out, err = capsys.readouterr()
        return ending.value.code, out, [line for line in err.splitlines() if "Preparing" not in line]

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # The command sets it; this undoes that afterwards.
    return run
