"""Make one start and return its evidence: the sandbox, the environment and the supervisor."""
