"""Subtitle a folder on a Dask cluster: python dask_folder.py MODEL FOLDER OUTPUT [SCHEDULER]

With no scheduler's address, a local cluster runs it. Every worker must see FOLDER at the same path.
"""

import sys
from pathlib import Path

from dask.distributed import Client, as_completed

import stapes
from stapes.writers import render


def main(model, folder, output, scheduler=None):
    asr = stapes.load(model, threads=1)  # It travels as its name, and each worker loads it once.
    folder = Path(folder).absolute()
    failures = 0
    with Client(scheduler) if scheduler else Client(dashboard_address=None) as client:
        paths = {client.submit(asr.transcribe, path): path for path in folder.rglob("*") if path.is_file()}
        for future in as_completed(paths):
            try:
                subtitles = render(future.result(), "srt")
            except stapes.StapesError as error:
                print(error, file=sys.stderr)
                failures += 1
            else:
                target = Path(output, f"{paths[future].relative_to(folder)}.srt")
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_text(subtitles, encoding="utf-8")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
