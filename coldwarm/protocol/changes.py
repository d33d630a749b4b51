"""What passes between `tune` and the code that stands in for a program's compile calls."""

from typing import Any, TypedDict

from coldwarm.protocol.answers import CheckAnswer


class ChangePlan(TypedDict):
    """What a stand-in is to do in one start."""

    edits: list[dict[str, Any]]  # Each is the `plan` of a `coldwarm.plugin.Edit`.
    record: str | None  # An untimed start writes a `SiteRecord` for each compile call there.
    reference: str | None  # This is the `record` of the unchanged program, unless it is that.
    measures: bool  # If false, the records hold only facts, and no call is checked or timed.


class SiteRecord(TypedDict):
    """What one compile call's callable did."""

    first_called: float  # This is on the monotonic clock.
    facts: dict[str, Any]  # Only the integration's own changes read these.
    times: dict[str, dict[str, list[float]]]  # Each kind of call has samples of each of its parts.
    why_not_repeated: dict[str, str | None]  # The keys are the kinds of call.
    checks: list[CheckAnswer]
