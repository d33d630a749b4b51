"""How finely a start can be observed. The worker, the supervisor and the judge must agree on it."""

FILE_CLOCK_LAG_S = 0.012  # the kernel stamps files from a clock that ticks at 100 Hz or more
LONGEST_LOOK_AWAY_S = 0.05  # a quicker compiler can come and go between two looks of the supervisor
