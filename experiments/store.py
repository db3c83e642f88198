"""A study's output folder: its record of settings, and finished work that a new run reuses."""

import argparse
import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from tqdm import tqdm

from experiments.runtime import environment

_RECORD = "record.json"
_UNITS = "units"
# The draws do not depend on these, so a run may resume on a larger or smaller machine, and
# with a later jaxreg, whose estimators keep their results.
_FREE_TO_CHANGE = ("cores", "device_count", "processor", "jaxreg")


@dataclass(frozen=True)
class Store:
    """The folder of one run. Tables and figures go straight into `folder`."""

    folder: Path

    @classmethod
    def open(cls, flags: argparse.Namespace, **design: Any) -> "Store":
        """Start or resume the run that `flags` describe. Call it after `select_device`.

        The program exits with a one-line error, and changes nothing, if the folder holds anything
        but a run with the same settings, input files, versions and kind of device.

        Args:
            flags: Parsed by `flags.study_parser`. An input file is known by its contents.
            **design: Whatever else decides the results, as values that JSON can hold.
        """
        folder = flags.out or Path("results", flags.study + "-quick" * flags.quick)
        settings = {name: value for name, value in vars(flags).items() if name != "out"}
        try:
            record = {"settings": settings | design, "environment": environment()}
            text = json.dumps(record, indent=2, default=_fingerprint)
            if (folder / _RECORD).exists():
                _require_same_run(folder, json.loads(text))
            elif any(path.suffix != ".partial" for path in folder.glob("*")):
                raise SystemExit(f"error: {folder} holds other files; pass an empty --out")
            else:
                folder.mkdir(parents=True, exist_ok=True)
                _write_whole(folder / _RECORD, text + "\n")
            (folder / _UNITS).mkdir(exist_ok=True)
        except OSError as error:
            raise SystemExit(f"error: {error.filename}: {error.strerror}") from None
        return cls(folder)

    def run(self, units: Mapping[str, Callable[[], pd.DataFrame]]) -> dict[str, pd.DataFrame]:
        """Each unit's table, computed only if no earlier run finished it. Shows a progress bar.

        Args:
            units: By a name that suits a file, functions that depend only on the settings. Their
                tables hold numbers, booleans and text; the index is not kept.
        """
        paths = {name: self.folder / _UNITS / f"{name}.json" for name in units}
        missing = [name for name in units if not paths[name].exists()]
        try:
            for name in tqdm(missing, initial=len(units) - len(missing), total=len(units)):
                _write_whole(paths[name], json.dumps(units[name]().to_dict("list")))
        except KeyboardInterrupt:
            raise SystemExit("interrupted; the same command resumes the run") from None
        # New tables are read back too, so that a resumed run cannot differ from a straight one.
        return {name: pd.DataFrame(_read(path)) for name, path in paths.items()}


def _fingerprint(path: Path) -> str:
    with path.open("rb") as file:
        return f"{path.name} sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}"


def _require_same_run(folder: Path, record: dict[str, dict[str, Any]]) -> None:
    earlier = _read(folder / _RECORD)
    for part, new in record.items():
        old = earlier.get(part, {})
        for name in new | old:
            if name not in _FREE_TO_CHANGE and old.get(name) != new.get(name):
                raise SystemExit(
                    f"error: {folder} holds a run with {name} = {old.get(name)!r}, not "
                    f"{new.get(name)!r}; pass another --out or delete that folder"
                )


def _read(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_text()))
    except (TypeError, ValueError):
        raise SystemExit(f"error: {path} is damaged; delete it or pass another --out") from None


def _write_whole(path: Path, text: str) -> None:
    """An interruption leaves either the whole file or none."""
    partial = path.with_suffix(".partial")
    partial.write_text(text)
    partial.replace(path)
