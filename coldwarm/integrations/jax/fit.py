"""Check whether an executable fits this machine. This file needs nothing of coldwarm's."""

import platform

import jax
import jaxlib


def machine() -> set[str]:
    """Describe this machine. An executable may use every feature of the one that built it."""
    with open("/proc/cpuinfo") as file:
        flags = next((line for line in file if line.startswith(("flags", "Features"))), "")
    return {
        f"jax {jax.__version__} and jaxlib {jaxlib.__version__} on {platform.machine()}",
        *(f"the CPU flag {flag}" for flag in flags.partition(":")[2].split()),
        *(f"the device {device.id} ({device.device_kind})" for device in jax.devices()),
    }


def lacking(needs: set[str]) -> str:
    missing = sorted(needs - machine())
    return f"the package was built with {', '.join(missing[:3])}" if missing else ""
