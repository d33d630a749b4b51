"""The JSON Schema of a result file, derived from the model."""

import msgspec

from coldwarm.results.model import FORMAT, Run


def text() -> str:
    schema = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"coldwarm result, format {FORMAT}",
        **msgspec.json.schema(Run),
    }
    schema["$defs"]["Run"]["properties"]["format"] = {"const": FORMAT}
    return msgspec.json.format(msgspec.json.encode(schema), indent=1).decode() + "\n"
