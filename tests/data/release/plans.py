import os
import pathlib

import coldwarm

scenario = coldwarm.Scenario(shapes={"long": {"n": 64}})


def planned(function):
    entry = pathlib.Path(os.environ["PLANS"], "plan.bin")
    if not entry.exists() and "FORGET" not in os.environ:
        entry.write_text("plan")
    elif entry.exists():
        entry.read_text()
    return function


@scenario.python(name="planned", compile=planned, env={"PLANS": "{cache}"})
@scenario.python(name="eager", compile=False)
def build(ctx):
    return abs, lambda n: ctx.randn("x", n)
