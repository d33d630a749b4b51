"""Read what a stand-in has recorded of a program's compile calls."""

import json
import statistics
from pathlib import Path

from coldwarm.protocol.changes import SiteRecord
from coldwarm.results.model import Check


class Records:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.sites: dict[str, SiteRecord] = {}  # in the order in which their callables first ran

    def read(self) -> None:
        found = {
            p.parent.name: json.loads(p.read_text()) for p in self.folder.glob("*/record.json")
        }
        self.sites = dict(sorted(found.items(), key=lambda pair: pair[1]["first_called"]))

    def checks(self) -> list[Check]:
        return [Check(**check) for site in self.sites.values() for check in site["checks"]]

    def later_calls(self) -> dict[str, float]:
        """Return the time of each kind of call. Repeats outrank the program's own calls."""
        found = {}
        for name, site in self.sites.items():
            for kind, parts in site["times"].items():
                chosen = [parts["repeated"]] if "repeated" in parts else parts.values()
                found[f"{name} {kind}"] = sum(map(statistics.median, chosen))
        return found

    def why_not_repeated(self) -> str | None:
        reasons = (why for site in self.sites.values() for why in site["why_not_repeated"].values())
        return next(filter(None, reasons), None)
