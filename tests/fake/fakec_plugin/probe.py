from coldwarm import hook


def watch(fakec):
    latest = {}

    def keyed(call):
        latest.update({name: (value, value) for name, value in call["parts"].items()})

    def report(outcome, call):
        name, entry = call["name"], call["entry"]
        if entry is None:
            hook.lookup("fake", "bypass", name=name, reason="it was told to")
        elif call.error is None:
            hook.lookup("fake", outcome, name=name, key=entry.stem, components=latest)
            hook.folder("fake", entry.parent)

    hook.observe(fakec, "key_of", before=keyed)
    hook.observe(fakec, "load", part="cache_load", after=lambda call: report("hit", call))
    hook.observe(fakec, "generate", part="compile", after=lambda call: report("miss", call))
    hook.watching("fake")
