"""What `--image` adds to a result."""

from msgspec import Struct


class Written(Struct, kw_only=True):
    """Files that a new container of the image had to write."""

    path: str  # This is the folder that holds them, or the one file.
    what: str  # This is a cache's name, or "bytecode", "copy" or "other".
    files: int
    size_bytes: int

    @property
    def title(self) -> str:
        kinds = {"bytecode": "bytecode", "copy": "a copy from the image", "other": "other files"}
        return kinds.get(self.what, f"{self.what} cache")


class Image(Struct, kw_only=True):
    """The image of which each start was a container."""

    name: str
    id: str
    size_bytes: int | None = None
    engine: str = ""  # This is the first line of its --version.
    args: list[str] = []  # These words were added to the engine's `run`.
    user: str = ""  # It is empty where the image leaves that to the engine, which means root.
    entrypoint: list[str] = []  # A result's `command` begins with these words.
    command: list[str] = []
    cpu_limit: float | None = None  # This many CPUs were in force, if there was a limit.
    unseen: list[str] = []  # These sentences say what could not be seen in its containers.
    written: list[Written] | None = None  # Only the result of exec that ends in @as-is has this.
