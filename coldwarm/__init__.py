"""Cold against warm starts of compiled models. This module is all that a scenario file needs."""

from .scenario import Context, Scenario, Skip, Workload

__version__ = "0.1.0"
__all__ = ["Context", "Scenario", "Skip", "Workload"]
