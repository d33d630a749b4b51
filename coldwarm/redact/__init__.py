"""Keep secrets out of ids, results and messages."""

from coldwarm.redact.secrets import Secrets
from coldwarm.redact.spotting import HIDDEN

__all__ = ["HIDDEN", "Secrets"]
