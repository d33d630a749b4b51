"""One self-contained page. Charts are HTML and SVG made here, so it needs no script to read."""
