"""Look into an image, in untimed containers, for why its start as shipped did not hit."""

import contextlib
import re
from collections.abc import Iterator, Sequence

from coldwarm import registry
from coldwarm.errors import ColdwarmError
from coldwarm.evidence.accesses import within
from coldwarm.evidence.model import Evidence
from coldwarm.experiments.explaining import folders, keys
from coldwarm.experiments.runner import CacheState, Runner
from coldwarm.experiments.shipped import causes
from coldwarm.experiments.shipped.causes import Survey
from coldwarm.experiments.shipped.writes import Homes
from coldwarm.experiments.starts import StartOptions
from coldwarm.judge import account, explanation, findings, misses
from coldwarm.judge.judged_start import JudgedStart
from coldwarm.launch.container import files
from coldwarm.launch.container.engine import Container
from coldwarm.launch.container.host import ContainerHost
from coldwarm.launch.container.image import AS_ROOT
from coldwarm.plugin import Cache
from coldwarm.results.findings import Finding
from coldwarm.value_text import listed

MOST_CHECKED = 100  # files of each cache, for whether its user can read them
NO_READS = Finding(
    code="no-evidence",
    message="The program's cache has no counters, and reads of an image's files leave no trace. So "
    "nothing shows that this start loaded what it did not compile.",
    advice="Copy the cache out of the image, and give it to `coldwarm exec --warm-from`.",
)


class Inquiry:
    """Gives the findings of one start. `cache.like` is a cold start of the same program."""

    def __init__(self, runner: Runner, cache: CacheState, start: JudgedStart, homes: Homes) -> None:
        assert isinstance(runner.session.host, ContainerHost)
        self._runner, self._cache, self._homes = runner, cache, homes
        self._start, self._verdict, self._host = start.evidence, start.verdict, runner.session.host

    def findings(self) -> Iterator[Finding]:
        start, image = self._start, self._host.local
        own = findings.of_one_start(start) if self._verdict else []
        missed = [cache for cache in self._cache.sandbox.caches.values() if self._has_missed(cache)]
        try:
            surveys = self._survey(missed) if missed and image.python else []
        except ColdwarmError as error:
            message = f"The image's files could not be searched. {error}"
            yield Finding(code="no-evidence", message=message, advice="Try without large volumes.")
            surveys = []
        ids, name = image.probed.get("ids"), image.probed.get("user_name")
        user = f"its user, {name or (ids and ids[0])},"
        found = [causes.of_cache(survey, user) for survey in surveys]
        # A failure may have any cause, so only what is plainly wrong is named beside it.
        yield from (f for f in found if f and (self._verdict or f.code != "not-in-image"))
        if self._verdict:
            filled = [survey for survey, cause in zip(surveys, found, strict=True) if not cause]
            yield from (each for each in self._of_keys(filled, surveys) if each not in own)
            yield from own
            yield from () if any(found) else misses.rebuilt(start, explained=bool(surveys))
        if self._verdict == "unproven" and start.outside:
            yield Finding(
                code="no-evidence",
                message=f"It hit in {listed(start.outside.values())}, which lies in a volume that "
                "you mounted, and not in the image.",
                advice="To see whether the image's own caches hit, mount only the folders of "
                "weights and data.",
            )
        elif self._verdict == "unproven" and not any(f.code == "unwatched" for f in own):
            yield findings.no_counters(spots) if (spots := account.blind_spots(start)) else NO_READS
        yield from causes.stale_bytecode(start, self._host.cwd)

    def _has_missed(self, cache: Cache) -> bool:
        """Whether the image could have spared this start some work with entries of this cache."""
        start, cold = self._start, self._cache.like
        layers = {rule.layer.name for rule in cache.rules if rule.layer} or {cache.name}
        layers = {name for name in layers if registry.layer(name).role == "program"}
        if cache.name in ("tmp", registry.OWN.name):
            return False
        if cold and not any(f.cache == cache.name and f.layer in layers for f in cold.written):
            return False  # the program does not store to it even when it can
        return bool(cold and start.error) or not layers.isdisjoint(account.work(start).compiled)

    def _survey(self, caches: Sequence[Cache]) -> list[Survey]:
        self._runner.say("looking for caches in the image (untimed)")
        image, start, cold = self._host.local, self._start, self._cache.like
        made = [*start.written, *(cold.written if cold else ())]
        known = {c.name: causes.pattern(c, (f for f in made if f.cache == c.name)) for c in caches}
        patterns = {name: pattern for name, pattern in known.items() if pattern}
        found = image.ask("find", AS_ROOT, patterns=patterns)
        wanted = [each.key for each in start.lookups if each.key and each.outcome == "miss"]
        homes = [home for cache in caches for home in self._homes[cache.name]]
        checked = [p for paths in found.values() for p in paths[:: len(paths) // MOST_CHECKED + 1]]
        access = image.ask("access", files=checked, folders=homes)

        def folder_of(path: str, pattern: str) -> str:
            match = re.search(pattern, path)
            return path[: match.start() if match else 0] or "/"

        return [
            Survey(
                cache,
                [access["real"][home] for home in self._homes[cache.name]],
                {path: folder_of(path, patterns[cache.name]) for path in found[cache.name]},
                wanted,
                {path: tuple(why) for path, why in access["closed"].items()},
                all(home in access["writable"] for home in self._homes[cache.name]),
            )
            for cache in caches
            if cache.name in patterns
        ]

    def _of_keys(self, filled: Sequence[Survey], every: Sequence[Survey]) -> list[Finding]:
        """Compare the keys that missed with those of the image's entries in the same folders."""
        session, image = self._runner.session, self._host.local
        named = {r.layer.name for s in every if s not in filled for r in s.cache.rules if r.layer}
        copies = session.workspace.new_folder()
        if filled:
            with contextlib.closing(Container(image.engine)) as container:
                image.engine.call("create", *image.words(["true"], container.words, "none"))
                for survey in filled:
                    for home in (
                        h for h in survey.homes if any(within(p, h) for p in survey.entries)
                    ):
                        files.copy_out(container, home, copies / survey.cache.name)
        held = folders.read([copies], session.secrets)

        def compared(start: Evidence) -> list[Finding]:
            env = session.users_env(self._runner.job)
            asked = keys.of_start(start, self._host.describe(), env, session.secrets)
            for group in asked.groups:
                group.keys = [
                    k for k in group.keys if k.outcome != "hit" and group.layer not in named
                ]
            return explanation.findings(held, asked, ("the image", "the start"))

        found = compared(self._start)
        tells = held.has_components
        if tells and session.settings.explain and any(f.code == "key-changed" for f in found):
            self._runner.say("explaining the miss (untimed)")
            again = self._runner.start(self._cache, "explain", StartOptions(env=keys.DETAIL))
            found = found if again.evidence.error else compared(again.evidence)
        homes = listed((home for survey in filled for home in survey.homes), nothing="")
        for each in (each for each in found if each.code == "key-changed" and homes):
            each.message = f"The image has entries in {homes}, under other keys. {each.message}"
        return found
