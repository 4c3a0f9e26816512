"""The project's own measurements; CONTRIBUTING.md tells how to run them."""

import os
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # One thread means one, for NumPy too.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Or each new process would be timed compiling its imports.
sys.path.append(str(ROOT / "tests"))  # For the reference implementations.
