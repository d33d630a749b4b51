"""Functions whose time gets a name on the timeline."""

from coldwarm.plugin import Timer

TIMERS: tuple[Timer, ...] = ()
