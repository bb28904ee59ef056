"""Measures retargeting onto the avatars that are named on the command line."""

import argparse
import tempfile
from pathlib import Path

from . import main

parser = argparse.ArgumentParser("python -m benchmarks.avatars", description=main.__doc__)
parser.add_argument("avatars", nargs="*", type=Path, help="default: all in the data directory")
parser.add_argument("--character", type=Path, help="default: the bundled character")
parser.add_argument("--sheet", type=Path, help="OUT.png gives OUT-1.png, OUT-2.png...")
parser.add_argument("--keep", type=Path, help="a directory in which to keep the animated files")
options = parser.parse_args()
with tempfile.TemporaryDirectory() as scratch_directory:
    output_directory = options.keep or Path(scratch_directory)
    output_directory.mkdir(parents=True, exist_ok=True)
    main(output_directory, options.avatars, options.character, options.sheet)
