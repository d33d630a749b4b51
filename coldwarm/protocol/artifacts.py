"""The folders that a route's build fills, side by side."""

ARTIFACT = "artifact"  # what is shipped
EXAMPLES = "examples"  # inputs, on which a package can be called without the model's builder
IMPORTS = "imports.txt"  # among those: the modules that a recipe needs, one a line
STRICT = "AOT_STRICT"  # the variable under which a call that has no package raises
