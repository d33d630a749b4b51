"""Ask git about a repository. Nothing here writes to its tree, its index or its branches."""

import os
import subprocess
from pathlib import Path
from typing import NamedTuple

from coldwarm.errors import BadInput

SUBMODULE = "160000"  # This is the mode of its entry in a tree.
# These would run the user's hooks, leave files in .git, or leave files out of a checkout.
SWITCHED_OFF = (
    "core.hooksPath=/dev/null", "core.fsmonitor=false", "core.splitIndex=false",
    "core.sparseCheckout=false",
)  # fmt: skip
OF_A_HOOK = (
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
)  # They would misdirect a submodule's git.


class Repository(NamedTuple):
    root: str  # This is the top of the working tree, without links.

    @classmethod
    def around(cls, folder: str) -> "Repository":
        top = _git(folder, "rev-parse", "--show-toplevel", doing=f"find a repository in {folder}")
        return cls(os.path.realpath(top.removesuffix("\n")))

    def commit(self, revision: str) -> str:
        try:
            words = "--verify", "--end-of-options", f"{revision}^{{commit}}"
            return _git(self.root, "rev-parse", *words, doing="read the revision").strip()
        except (BadInput, ValueError):
            raise BadInput(
                f"--against: {self.root} has no commit {revision!r}. In a shallow clone, fetch it "
                "first."
            ) from None

    def files(self, *which: str) -> list[str]:
        listing = _git(self.root, "ls-files", "-z", *which, doing="list the files")
        return [name.removesuffix("/") for name in listing.split("\0") if name]

    def write_out(self, commit: str, folder: Path, index: Path) -> dict[str, str | None]:
        """Write a commit's files into `folder`, through the private `index`.

        Return their names. Each submodule comes with its commit, and is left empty.
        """
        doing = f"check out {commit[:12]} of {self.root}"
        for words in (("read-tree", commit), ("checkout-index", "--all", f"--prefix={folder}/")):
            _git(self.root, *words, doing=doing, index=index)
        listing = _git(self.root, "ls-files", "-z", "--stage", doing=doing, index=index)
        index.unlink(missing_ok=True)
        rows = (row.partition("\t") for row in listing.split("\0") if row)
        return {name: e.split()[1] if e.startswith(SUBMODULE) else None for e, _, name in rows}


def _git(folder: str, *words: str, doing: str, index: Path | None = None) -> str:
    env = {name: value for name, value in os.environ.items() if name not in OF_A_HOOK}
    env |= {"GIT_INDEX_FILE": str(index)} if index else {}
    settings = [word for setting in SWITCHED_OFF for word in ("-c", setting)]
    argv = ["git", "-C", folder, "--no-optional-locks", *settings, *words]
    try:
        done = subprocess.run(argv, env=env, stdin=subprocess.DEVNULL, capture_output=True)
    except OSError as error:
        raise BadInput(f"--against needs git, which cannot be run: {error.strerror}.") from None
    if done.returncode:
        said = " ".join(done.stderr.decode(errors="replace").split())[-400:]
        raise BadInput(f"--against: git cannot {doing}: {said}")
    return os.fsdecode(done.stdout)
