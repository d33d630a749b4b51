"""The cures that `pack` applies. It measures none, so each is harmless or was asked for."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from coldwarm import registry
from coldwarm.evidence.model import Evidence
from coldwarm.experiments.tuning import candidates, optional
from coldwarm.experiments.tuning.candidates import BYTECODE, COLLECTOR, Candidate
from coldwarm.experiments.tuning.setups import Setup
from coldwarm.launch import environment
from coldwarm.plugin import Cure

SHIP_BYTECODE = Candidate(BYTECODE, prelude="use_bytecode()")
# The fill stores the bytecode that Python has to compile, so that this takes no start of its own.
STORE_BYTECODE = replace(SHIP_BYTECODE, prelude="use_bytecode(stores=True)")


def for_fill(asked: Sequence[Cure], users_env: Mapping[str, str]) -> Setup:
    """Return the setup of the cold start.

    The program's compilers are not known yet, so it has the harmless cures of all of them. A
    variable that the user has set stays as it is.
    """
    harmless = [
        cure
        for cure in candidates.known_cures().values()
        if cure.harmless and cure not in asked
        if all(environment.value_of(setting, users_env) is None for setting in cure.env)
    ]
    filling = (
        Candidate(cure) for cure in (*harmless, *asked) if cure.fill != "no" or cure.harmless
    )
    return Setup(cures=(*filling, STORE_BYTECODE))


def to_ship(
    fill: Setup, asked: Sequence[Cure], cold: Evidence, versions: Mapping[str, str]
) -> Iterator[Candidate]:
    """Yield the harmless cures of the compilers that the cold start used, and those asked for."""
    layers = [*(each.layer for each in cold.lookups), *(file.layer for file in cold.written)]
    used = [cure for owner in registry.owners(layers) for cure in owner.cures]
    for each in fill.cures:
        if each.cure in used and each.cure not in asked:
            yield from [] if candidates.is_too_new(each.cure, versions) else [each]
    for cure in asked:
        if cure is COLLECTOR:  # No warm start has been timed, but none is longer than this one.
            yield Candidate(cure, prelude=f"relax_collector({cold.lifetime_s:.1f})")
        elif cure.env:
            yield Candidate(cure)
        else:
            offers = optional.OptionalPackages().offers(cold, start_s=0)
            yield from [each for each in offers if each.cure.name == cure.name][:1]
