"""Results in the formats of other tools. A format is one function of a run."""
