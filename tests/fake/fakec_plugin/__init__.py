"""The fake compiler's integration, as an outside package would write it."""

from pathlib import Path

from coldwarm.plugin import Cache, Integration, Layer, Rule, StandIns

KERNELS = Rule(r"(?P<key>[^/]+)\.kernel$", Layer("fake"))

INTEGRATION = Integration(
    name="fake",
    folder=Path(__file__).parent,
    caches=(Cache("fake", {"FAKE_CACHE": "{}"}, (KERNELS,), off={"FAKE_FAULT": "bypass"}),),
    stand_ins=StandIns("fakec", "eager.install", "capture.install", {"aot": "packages.install"}),
    probes={"fakec": "probe.watch"},
)
