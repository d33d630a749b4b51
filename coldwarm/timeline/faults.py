"""Keep a fault in laying out a start from costing its measurement."""

import contextlib
import logging
from collections.abc import Iterator


@contextlib.contextmanager
def logging_faults(what: str) -> Iterator[None]:
    """Log an exception and go on after the block. `what` names the thing that is then missing."""
    try:
        yield
    except Exception:
        message = "coldwarm failed to work out %s. The times and the verdict are not affected."
        logging.getLogger("coldwarm").exception(message, what)
