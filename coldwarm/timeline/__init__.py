"""Every process of a start on one clock, and the chain of work that its result waited for."""
