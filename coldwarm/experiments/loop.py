"""The one loop of every comparison: arms take turns, round after round, until a rule stops them.

Taking turns makes a drift of the machine fall on all arms alike. Only one arm runs at a time.
"""

import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack

from coldwarm.errors import Skipped
from coldwarm.experiments.arm import Arm, Turn

# It is given the number of rounds that are done, and says whether those are enough.
StopRule = Callable[[int], bool]


def after(rounds: int) -> StopRule:
    return lambda done: done >= rounds


def compare(
    arms: Sequence[Arm],
    stop: StopRule,
    resources: ExitStack,
    sits_out: Callable[[Arm, int], bool] = lambda arm, number: False,
) -> Iterator[Arm]:
    """Run the rounds, and yield each arm after its turn, so that results can be saved on the way.

    `resources` is the caller's, and holds what the arms have prepared. `sits_out` can leave an
    arm out of one round.
    """
    for number in itertools.count(1):
        for arm in arms:
            if arm.is_active and not sits_out(arm, number):
                try:
                    _play(arm, number, resources)
                except Skipped as reason:
                    arm.builder.skip(str(reason))
                yield arm
        if stop(number) or not any(arm.is_active for arm in arms):
            return


def _play(arm: Arm, number: int, resources: ExitStack) -> None:
    if not arm.is_prepared:
        arm.is_prepared = True
        arm.prepare(resources)
    if not arm.is_active:
        return
    with ExitStack() as held:
        began = time.monotonic()
        turn = arm.take(number, held)
        while reason := _why_retake(arm, turn):
            arm.runner.say(f"discarded, since {reason}")
            arm.runner.retakes_left -= 1
            began = time.monotonic()
            turn = arm.retake(turn, number, held)
        arm.record(turn)
    arm.turn_s = time.monotonic() - began


def _why_retake(arm: Arm, turn: Turn) -> str | None:
    """All reasons for a retake draw on the runner's one budget."""
    settings, starts = arm.session.settings, turn.starts.values()
    if turn.is_void:
        return turn.spoiled_by
    if arm.runner.retakes_left <= 0 or any(each.evidence.error for each in starts):
        return None
    # Without a lock, other work on the machine is expected.
    minds_load = turn.may_retake and settings.when_busy == "retake" and settings.lock != "none"
    was_busy = minds_load and any(each.is_spoiled for each in starts)
    return turn.spoiled_by or ("the machine was busy" if was_busy else None)
