"""The one rule of --require-hit, for the exit status, the JUnit export and the pytest fixture."""

from coldwarm.results.model import Result, Run


def why_gate_fails(run: Run) -> str | None:
    missed = [f"{result.id} ({word})" for result in run.results if (word := why_no_hit(result))]
    if missed:
        return f"--require-hit failed for {', '.join(missed)}."
    # A shard may rightly have nothing to measure.
    if all(result.status == "skipped" for result in run.results) and not run.shard:
        return "--require-hit failed: nothing was measured."
    return None if run.complete else "--require-hit failed: the run is not complete."


def why_no_hit(result: Result) -> str | None:
    """Return a word for what the result is instead of a hit, or None if it passes."""
    if result.revision:  # The change under test may be the cure for the other revision's miss.
        return None
    if result.status == "skipped":
        return "skipped" if result.asked_for else None
    if result.status != "ok":
        return result.status
    # Eager code has no cache, and the program as deployed is cold on purpose.
    # A change of code is only a trial, and is not what is shipped.
    if result.eager or result.trade or (result.made_by, result.variant) == ("tune", "as-is"):
        return None
    # An image is judged as it is shipped. Its other starts lack the settings of a saved folder.
    if result.image and (result.made_by, result.variant or None) == ("exec", None):
        return None
    if any(finding.code == "cache-off" for finding in result.findings):
        return "cache-off"
    return None if result.verdict == "hit" else result.verdict or "unproven"
