"""One start in, its evidence out: sandbox, environment, supervisor and locks."""
