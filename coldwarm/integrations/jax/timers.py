"""Functions whose time gets a name on the timeline. The probe times the backends' start."""

from coldwarm.plugin import Timer

TIMERS = (
    Timer("flax.serialization", "from_bytes", "weights", "flax.serialization.from_bytes"),
    Timer("orbax.checkpoint", "Checkpointer.restore", "weights", "Checkpointer.restore"),
    Timer("jax._src.distributed", "State.initialize", "waiting", "jax.distributed.initialize"),
)
