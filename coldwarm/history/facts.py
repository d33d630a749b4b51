"""Judge what needs no statistics: verdicts, recompiles, outputs, failures and lost results."""

from collections.abc import Callable

from coldwarm.history import explanations, observations
from coldwarm.history.changepoints import WINDOW
from coldwarm.history.changes import Change
from coldwarm.history.observations import MEASURED, STATUS, Fact, Observation, StoredRun
from coldwarm.history.series import History

IsAccepted = Callable[[StoredRun, str], bool]  # It says whether a run accepted a result's id.
_Sighting = tuple[StoredRun, Observation | None, Fact]


def changes(history: History, result_id: str, is_accepted: IsAccepted) -> list[Change]:
    """Judge a result's facts over all of its series, since they follow it across edits."""
    observed = history.observations_of(result_id)
    now = observed[-1][1]
    if now.status == "ok" and all(seen.facts is now.facts for _, seen in observed[-WINDOW - 1 :]):
        return []
    found = []
    for subject in now.facts:
        if subject != MEASURED:
            sightings: list[_Sighting] = [
                (stored, seen, seen.facts[subject])
                for stored, seen in observed
                if subject in seen.facts
            ]
            found += _change(result_id, subject, sightings, is_accepted)
    return found


def vanished(history: History, is_accepted: IsAccepted) -> list[Change]:
    """Find the results that earlier runs of the same job had, and the newest run lacks."""
    newest = history.newest
    machine = observations.machine_type(newest.run.machine)
    same_job = [
        stored
        for stored in history.runs
        if stored.run.shard == newest.run.shard
        and observations.machine_type(stored.run.machine) == machine
        and not (newest.observations and stored.observations.keys().isdisjoint(newest.observations))
    ][-WINDOW - 1 :]
    absent = Fact("result", 1, "vanished", "the run no longer has it")
    found = []
    for result_id in dict.fromkeys(key for stored in same_job for key in stored.observations):
        sightings: list[_Sighting] = [
            (stored, seen, seen.facts[MEASURED] if seen else absent)
            for stored in same_job
            for seen in [stored.observations.get(result_id)]
        ]
        if sightings[-1][2].level:
            found += _change(result_id, MEASURED, sightings, is_accepted)
    return found


def describe(old: Fact | None, new: Fact) -> str:
    words = f"{old.word} -> {new.word}" if old else new.word
    return f"{words}: {new.why}" if new.why else words


def _change(
    result_id: str, subject: str, sightings: list[_Sighting], is_accepted: IsAccepted
) -> list[Change]:
    runs, seen, facts = zip(*sightings, strict=True)
    now = facts[-1]
    change = Change(id=result_id, subject=subject, title=now.title, outcome="broken")
    since = len(facts) - 1
    while now.level and since and facts[since - 1].level >= now.level:
        since -= 1
    change.runs = len(facts) - since
    # A failure is never normal. Anything else is, once it has lasted for a whole window.
    failed = subject == STATUS and now.level > 0
    if failed or (now.level and since and change.runs <= WINDOW):
        change.accepted = any(
            is_accepted(stored, then.id if then else result_id)
            for stored, then, _ in sightings[since:]
        )
        change.regression = not change.accepted
    elif len(facts) > 1 and facts[-2].level > now.level:
        change.outcome, change.runs, since = "fixed", 1, len(facts) - 1
    else:
        return []
    first = runs[since].run
    change.since, change.since_run = first.started, first.run_id
    change.detail = describe(facts[since - 1] if since else None, now)
    if since and seen[since - 1] and seen[since]:
        change.changed_with = explanations.differences(seen[since - 1], seen[since])
    elif since:
        commits = [
            observations.short_commit(run.git_commit) for run in (runs[since - 1].run, first)
        ]
        if all(commits) and commits[0] != commits[1]:
            change.changed_with = [f"commit {commits[0]} -> {commits[1]}"]
    return [change]
