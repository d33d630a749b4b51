"""NumPy code, with a compiler that the scenario names."""

import numpy

from coldwarm.worker.adapter import Adapter


class PythonAdapter(Adapter):
    def versions(self) -> dict[str, str]:
        return {"numpy": numpy.__version__}
