"""Hand the tables to the R scripts, or to those named, each of which writes a JSON file."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from tests.r_answers import FOLDER, tables

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as inputs:
        for name, (X, y) in tables().items():
            np.savetxt(Path(inputs, f"{name}.txt"), np.column_stack([y, X]), fmt="%.17g")
        for script in sys.argv[1:] or ["answers", "selection", "sandwich", "factors"]:
            command = ["Rscript", FOLDER / f"{script}.R", inputs, FOLDER / f"{script}.json"]
            subprocess.run(command, check=True)
