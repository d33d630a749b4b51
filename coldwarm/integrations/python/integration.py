"""NumPy code has no cache of its own; the compiler that a scenario names may."""

from pathlib import Path

from coldwarm.plugin import Framework, Integration

INTEGRATION = Integration(
    name="python",
    folder=Path(__file__).parent,
    framework=Framework("numpy", "adapter.PythonAdapter"),
    packages={"numpy": "numpy"},
)
