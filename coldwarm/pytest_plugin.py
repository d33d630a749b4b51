"""The pytest fixture `coldwarm`. Every pytest run loads this, so it imports next to nothing."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from coldwarm.results.model import Run


class Coldwarm:
    """The functions of `coldwarm.api`, and `assert_hit`."""

    def __getattr__(self, name: str) -> Any:
        from coldwarm import api

        return getattr(api, name)

    def assert_hit(self, run: Run) -> None:
        """Fail, with the findings, wherever `--require-hit` would."""
        __tracebackhide__ = True
        from coldwarm.judge.gate import why_gate_fails
        from coldwarm.report.show import as_text

        if why := why_gate_fails(run):
            raise AssertionError(f"{why}\n\n{as_text(run)}")


@pytest.fixture(scope="session")
def coldwarm() -> Coldwarm:
    """Measures cold and warm starts: `coldwarm.assert_hit(coldwarm.command([...]))`."""
    return Coldwarm()
