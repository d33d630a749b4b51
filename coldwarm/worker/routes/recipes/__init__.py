"""How to start from each kind of artifact. These files are printed, so they stand alone."""
