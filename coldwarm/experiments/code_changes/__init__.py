"""The changes of code that `tune` measures by standing in for a program's compile calls."""
