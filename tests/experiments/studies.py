"""Run a study as its users do. It needs a process of its own, as it sets up JAX's devices."""

import os
import subprocess
import sys
from pathlib import Path


def run_study(name, folder, *arguments):
    settings = {"JAX_NUM_CPU_DEVICES": "2", "JAX_COMPILATION_CACHE_DIR": f"{folder.parent}/cache"}
    return subprocess.run(
        [sys.executable, "-m", f"experiments.{name}", "--out", str(folder), *arguments],
        cwd=Path(__file__).parents[2],
        env=os.environ | settings,
        capture_output=True,
        text=True,
        timeout=900,
    )
