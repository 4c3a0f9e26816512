"""Reading the small text files that people edit and models ship."""

import json
from pathlib import Path
from typing import Any

from stapes.errors import ModelError, StapesError


def read_text(path: Path, error_type: type[StapesError]) -> str:
    """Read UTF-8 with or without a byte order mark. Every kind of line ending becomes a newline."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise error_type(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise error_type(f"{path} is not UTF-8 text (see byte {error.start}); save it as UTF-8") from error


def read_json(path: Path) -> dict[str, Any]:
    """Read one of a model's JSON files."""
    try:
        content = json.loads(read_text(path, ModelError))
    except (ValueError, RecursionError) as error:
        raise ModelError(f"{path} is not valid JSON ({error}); get it again") from error
    if not isinstance(content, dict):
        raise ModelError(f"{path} does not hold a JSON object; get it again")
    return content
