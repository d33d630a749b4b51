"""The Dockerfile of a saved folder. Every word goes into it as JSON, which no shell reads."""

import json
import re
from collections.abc import Sequence

from coldwarm.errors import BadInput
from coldwarm.evidence.accesses import Place
from coldwarm.launch.host import BaseImage
from coldwarm.redact import Secrets

IN_THE_IMAGE = "/opt/tuned"
RUN = f"{IN_THE_IMAGE}/run"
NOT_COPIED = "aot\nDockerfile\n.dockerignore\n"
FILL_IN = (
    "The Dockerfile holds no secret, so a part of the image's command is hidden in it. Fill that "
    "in before you build."
)
PODS = f"# A pod's `command:` replaces the ENTRYPOINT, so begin that with {RUN} too."


def on_image(
    image: BaseImage, measured: Sequence[str], secrets: Secrets, places: Sequence[Place] = ()
) -> str:
    """Return a whole Dockerfile, whose build context is the saved folder.

    `run` goes in front of the entry point, since that may be the program itself. A new ENTRYPOINT
    clears the inherited CMD, so the CMD is written out again. The caches at `places` are copied in
    the build, since `run` replaces none that the image has, and its user may not write there.
    """
    if not re.fullmatch(r"\w[\w.:/@+\[\]-]*", image.name, re.ASCII):
        raise BadInput(f"A Dockerfile cannot name the image {image.name!r}. Give it a plain tag.")
    words, cut = secrets.command(_words(image, measured)), len(image.entrypoint)
    lines = [
        "# Build this with its own folder as the context: docker build -t NAME FOLDER",
        f"FROM {image.name}",
        f"COPY {_owner(image.user)}. {IN_THE_IMAGE}",  # Some of its files may be closed to others.
        *(_copy_to(place, image.user) for place in places),
        PODS,
        f"ENTRYPOINT {json.dumps([RUN, *words[:cut]])}",
        *([f"CMD {json.dumps(words[cut:])}"] if words[cut:] else []),
    ]
    return "\n".join([*lines, ""])


def _copy_to(place: Place, user: str) -> str:
    if not re.fullmatch(r"[\w./ +@:-]*", place.path):  # COPY would read other marks itself
        raise BadInput(f"A Dockerfile cannot copy to {place.path!r}. Give the cache a plain path.")
    paths = json.dumps([f"outside/{place.name}", place.path], ensure_ascii=False)
    return f"COPY {_owner(user)}{paths}"


def _owner(user: str) -> str:
    if not re.fullmatch(r"[\w.@:-]*", user):
        raise BadInput(f"A Dockerfile cannot give files to the image's user {user!r}.")
    return f"--chown={user} " if user else ""


def hides_words(image: BaseImage, measured: Sequence[str], secrets: Secrets) -> bool:
    words = _words(image, measured)
    return secrets.command(words) != words


def _words(image: BaseImage, measured: Sequence[str]) -> list[str]:
    """Return what the image starts. One that starts nothing gets the command that was measured."""
    return [*image.entrypoint, *image.cmd] or list(measured)


def lines_to_add(folder: str, measured: Sequence[str], secrets: Secrets) -> str:
    """Return lines for the user's own Dockerfile, where coldwarm does not know the image."""
    # COPY would read other marks as a pattern or a variable.
    name = folder if re.fullmatch(r"\w[\w.-]*", folder, re.ASCII) else "tuned"
    is_known = measured and secrets.command(measured) == list(measured)
    lines = [
        "# Add these lines to the Dockerfile of the image in which coldwarm ran, and put",
        f"# this folder into the build context as {name}.",
        f"COPY {name} {IN_THE_IMAGE}",
        "# The image keeps its ENTRYPOINT, which is given this command and must run it. If it",
        f"# is the program itself, put {RUN} in front of its words instead.",
        f"# A pod's `command:` or `args:` replaces this line, so begin those with {RUN} too.",
        f"CMD {json.dumps([RUN, *measured])}"
        if is_known
        else f'# CMD ["{RUN}", "YOUR", "COMMAND"]',
    ]
    return "\n".join([*lines, ""])
