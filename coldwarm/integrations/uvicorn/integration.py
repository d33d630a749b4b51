"""uvicorn has no cache, but the timeline must know which of its workers answered."""

from coldwarm.plugin import Integration

INTEGRATION = Integration(
    name="uvicorn",
    probes={
        "uvicorn.server": "probe.watch_server",
        "uvicorn.protocols.utils": "probe.watch_connections",
    },
    starters={
        "uvicorn.": "Each of uvicorn's workers is a new Python, which repeats the imports of the "
        "file that calls uvicorn.run. Start the server as `uvicorn MODULE:app --workers N`, whose "
        "master does not import your module.",
    },
)
