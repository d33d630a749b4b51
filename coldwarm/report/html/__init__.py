"""One self-contained page. Its charts are drawn here, so it can be read without scripts."""
