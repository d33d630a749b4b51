"""Where `run` measures its scenarios, or its shard of them: here, or on a Ray cluster."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from coldwarm.cli.session import conduct
from coldwarm.cluster import cluster
from coldwarm.cluster.shard import parse
from coldwarm.experiments.plan import Planner
from coldwarm.experiments.runner import Runner
from coldwarm.launch.start import Bench
from coldwarm.report import terminal
from coldwarm.settings import Settings


def here(files: Sequence[Path], settings: Settings, shard: str | None) -> int:
    part = parse(shard)

    def plan(bench: Bench) -> Runner:
        # All files are planned, so that --only and duplicate ids mean the same in every shard.
        jobs = part.share(files, Planner(bench).jobs(files))
        if shard and not jobs:
            bench.progress(f"Shard {part} has nothing to measure")
        return Runner(bench, jobs)

    return conduct(settings, plan, terminal.show, shard=shard and str(part))


def on_ray(address: str, files: Sequence[Path], settings: Settings, shard: str | None) -> int:
    part = parse(shard)
    with cluster.connect(address) as ray:
        runner = cluster.ClusterRunner(ray, files, settings)
        try:
            return conduct(
                replace(settings, lock="none", keep=None),  # the nodes take the locks
                lambda bench: runner.plan(part, bench.progress),
                terminal.show,
                shard=shard and str(part),
                nodes=runner.nodes,
            )
        finally:
            runner.release()
