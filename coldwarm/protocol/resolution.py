"""How finely a start can be observed. The worker, the supervisor and the judge must agree on it."""

FILE_CLOCK_LAG_S = 0.012  # The kernel stamps files from a clock that ticks at 100 Hz or more.
LONGEST_LOOK_AWAY_S = 0.05  # The supervisor can miss a process that lives for less than this.
