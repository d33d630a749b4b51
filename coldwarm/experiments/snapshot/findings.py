"""What a snapshot would get wrong."""

from collections.abc import Iterator, Sequence

from coldwarm.evidence.model import Evidence
from coldwarm.experiments.jobs import Job
from coldwarm.experiments.session import Session
from coldwarm.experiments.snapshot.store import why_not_restored
from coldwarm.experiments.snapshot.tool import layout
from coldwarm.judge import responses
from coldwarm.judge.steady_findings import LEAST_RATIO
from coldwarm.results.deployment import Snapshot
from coldwarm.results.findings import Finding
from coldwarm.results.model import Result, Start
from coldwarm.value_text import listed, seconds

WARMED_UP = (
    "The snapshot was taken after the same calls, and holds whatever they changed, such as a "
    "counter or a weight. Do not ship it unless that explains the difference."
)


def secrets_of(session: Session, job: Job) -> list[str]:
    """Name the secrets that the program was given, and so has in its memory."""
    secrets, command = session.secrets, job.command
    env = session.users_env(job)
    names = sorted(name for name, value in env.items() if secrets.variable(name, value) != value)
    http = command.http if command else None
    for request in filter(None, [http.health, *http.requests]) if http else ():
        names += [f"the header {k}" for k, v in request.headers if secrets.variable(k, v) != v]
    if secrets.command(job.argv) != list(job.argv):
        names.append("a word of the command")
    return list(dict.fromkeys(names))


def repeated_fields(real: Sequence[Evidence], copies: Sequence[Evidence]) -> list[str]:
    real_answers, copied = (
        [each.served.responses for each in starts if each.served and each.served.answered]
        for starts in (real, copies)
    )
    return responses.repeated_fields(real_answers, copied)


def why_no_answer(error: str, connections: Sequence[str]) -> str:
    """Return the reason to skip the route, given the error of the first restored start."""
    if layout.FAILED in error:
        return f"It cannot be restored: {why_not_restored(error)}."
    held = (
        f"It holds a connection ({listed(connections)}), which is closed in a restored copy. "
        "Have it connect again when a connection is lost. "
    )
    return f"{held * bool(connections)}Once restored, {error}"


def slower(before: Start, result: Result) -> Iterator[Finding]:
    """Report calls whose middle half, in every restored start, lies well above a real start's."""
    for call in before.shapes:
        starts = (sample.warm for sample in result.samples if sample.warm)
        after = [c.steady for each in starts for c in each.shapes if c.name == call.name]
        timed = [(each.wall.q1_s, each.wall_s) for each in after if each and each.wall]
        usual = call.steady
        if (
            usual
            and usual.wall
            and timed
            and min(timed)[0] > LEAST_RATIO["wall_s"] * usual.wall.q3_s
        ):
            yield Finding(
                code="warm-slower",
                message=f"After a restore, calls are slower than after a warm start ({call.name}: "
                f"{seconds(min(timed)[1])} against {seconds(usual.wall_s)}).",
                advice="Measure again on an idle machine. If that stays, the restore may have "
                "lost huge pages or the threads' placement, and a cache is the better route.",
            )
            return


def of_copies(snapshot: Snapshot) -> Iterator[Finding]:
    if fields := snapshot.repeated_fields:
        yield Finding(
            code="snapshot-repeats",
            message="Every restored copy gives the same value where real starts differ: "
            f"{listed(fields, 6)}.",
            advice="Make ids and keys for each request, from os.urandom, secrets or uuid4, which "
            "stay fresh. What is seeded or drawn before the snapshot is the same in every copy.",
        )
    lines = ["Frozen: the code, the weights, the environment, the arguments and the process ids."]
    if generators := snapshot.shared_generators:
        lines.append(f"The same random numbers in each: {listed(generators, len(generators))}.")
    elif generators is None:
        lines.append("Not known: whether the copies draw the same random numbers.")
    if connections := snapshot.connections:
        lines.append(f"Closed in each: the connection of {listed(connections, 8)}.")
    if secrets := snapshot.secrets:
        lines.append(f"Secrets in the image, in clear: {listed(secrets, len(secrets))}.")
    yield Finding(
        code="snapshot-holds",
        message="Every restored copy begins with the memory of one process.",
        advice="Take a new snapshot after any change, and guard it as you would a secret.",
        lines=lines,
    )
