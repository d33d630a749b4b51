"""Terminal output. Each module turns results into elements, and `layout` prints those."""
