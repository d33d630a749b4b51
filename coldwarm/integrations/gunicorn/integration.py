"""gunicorn has no cache, but the timeline must know which of its workers answered."""

from coldwarm.plugin import Integration

INTEGRATION = Integration(
    name="gunicorn",
    probes={
        "gunicorn.arbiter": "probe.watch_master",
        "gunicorn.workers.base": "probe.watch_workers",
        "gunicorn.workers.base_async": "probe.watch_async_workers",
    },
)
