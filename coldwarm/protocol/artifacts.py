"""The names on which a route's build, its recipe and the parent agree."""

ARTIFACT = "artifact"  # This folder is shipped.
EXAMPLES = "examples"  # This one holds inputs, on which a package can be called without the model.
IMPORTS = "imports.txt"  # This file in EXAMPLES lists the modules that a recipe needs.
STRICT = "AOT_STRICT"  # If this variable is set, a call that has no package raises.
