"""NumPy code has no cache of its own; the compiler that a scenario names may."""

from coldwarm.plugin import Framework, Integration

INTEGRATION = Integration(
    name="python",
    framework=Framework("numpy", "adapter.PythonAdapter"),
    packages={"numpy": "numpy"},
    generators={"random": "module.getstate()", "numpy.random": "module.get_state()"},
)
