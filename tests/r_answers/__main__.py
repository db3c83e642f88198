"""Hand the tables to answers.R, which writes answers.json."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np

from tests.r_answers import FOLDER, tables

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as inputs:
        for name, (X, y) in tables().items():
            np.savetxt(Path(inputs, f"{name}.txt"), np.column_stack([y, X]), fmt="%.17g")
        command = ["Rscript", FOLDER / "answers.R", inputs, FOLDER / "answers.json"]
        subprocess.run(command, check=True)
