"""Where the experiments run: the device, its float type, and a record of both."""

import os
import platform
import sys
from importlib import metadata
from pathlib import Path

import jax

import jaxreg

DEVICES = ("cpu", "gpu", "tpu")
_MOST_CPU_DEVICES = 16
_PACKAGES = ("jax", "jaxlib", "numpy", "scikit-learn")


def select_device(name: str, *, cache: bool = True, spread: bool = False) -> list[jax.Device]:
    """Compute on the named kind of device, in float64 where it has that type.

    Args:
        name: One of `DEVICES`. If there is none, the program exits with a one-line error.
        cache: Whether to keep compiled programs on disk, so that a later run starts at once. They
            go to `JAX_COMPILATION_CACHE_DIR` if it is set, and to the user's cache otherwise.
        spread: Whether each CPU core becomes a device, unless `JAX_NUM_CPU_DEVICES` sets their
            number. JAX must not have computed anything yet.

    Returns:
        All devices of that kind; the first becomes JAX's default.
    """
    if spread and name == "cpu":
        _make_cpu_devices()
    try:
        devices = jax.devices(name)
    except RuntimeError:
        raise SystemExit(f"error: JAX finds no {name} device here; try --device cpu") from None
    jax.config.update("jax_default_device", devices[0])
    jax.config.update("jax_enable_x64", name != "tpu")
    if name == "tpu":
        print("note: a tpu has no float64, so this run is in float32", file=sys.stderr)
    jax.config.update("jax_enable_compilation_cache", cache)
    if cache:
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        folder = os.environ.get("JAX_COMPILATION_CACHE_DIR") or str(home / "jaxreg")
        jax.config.update("jax_compilation_cache_dir", folder)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)
    return devices


def environment() -> dict[str, str | int]:
    """Versions, hardware and float type of the running program, ready for JSON."""
    probe = jax.numpy.zeros(())
    (device,) = probe.devices()
    return {
        "python": platform.python_version(),
        "jaxreg": jaxreg.__version__,
        **{name: metadata.version(name) for name in _PACKAGES},
        "system": f"{platform.system()} {platform.machine()}",
        "processor": _processor(),
        "cores": os.cpu_count() or 1,
        "device": device.platform,
        "device_kind": device.device_kind,
        "device_count": jax.device_count(device.platform),
        "dtype": probe.dtype.name,
    }


def _make_cpu_devices() -> None:
    cores = min(os.cpu_count() or 1, _MOST_CPU_DEVICES)
    count = int(os.environ.get("JAX_NUM_CPU_DEVICES", cores))
    jax.config.update("jax_num_cpu_devices", count)


def _processor() -> str:
    listing = Path("/proc/cpuinfo")
    lines = listing.read_text().splitlines() if listing.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor())
