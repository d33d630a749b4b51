"""A name for a compiled frame by which its user can find it."""

import os
import sys
from collections.abc import Mapping
from types import CodeType
from typing import Any

from coldwarm.hook import places


def frame_name(code: CodeType, variables: Mapping[str, Any]) -> tuple[str, str]:
    """Return a frame's name and place. A library's goes by its model and by the user's call."""
    name, path = code.co_name, code.co_filename
    defined = f"{os.path.basename(path)}:{code.co_firstlineno}"
    if path == "<string>" or places.is_users(path):
        return name, defined
    module = sys.modules["torch"].nn.Module
    for owner in (type(variables.get(each)) for each in ("self", "fn")):
        if issubclass(owner, module):
            name = f"{owner.__name__}.{name}" if "resume_in" in name else owner.__name__
            break
    _, called = places.users_line()
    return name, f"called at {called}" if called else defined
