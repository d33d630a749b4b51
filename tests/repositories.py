"""Real git repositories for the tests of --against."""

import os
import subprocess

from coldwarm.launch.revision import checkout
from coldwarm.launch.revision.git import Repository

# One round decides no time, so these tests rest on facts, and none on the machine's speed.
ONCE = "--runs=1", "--max-runs=1"
APP = "import fakec\nfakec.build('kernel')\n"


class Project:
    def __init__(self, cli, name="my project"):
        self.cli, self.name, self.root = cli, name, cli.folder / name
        self.root.mkdir(parents=True, exist_ok=True)
        cli.env |= {"SEEN": str(cli.folder / "seen"), "GIT_CONFIG_GLOBAL": os.devnull}
        self.git("init", "-q", "-b", "main")

    def git(self, *words):
        who = "-c", "user.name=test", "-c", "user.email=test@example.invalid"
        argv = ["git", *who, *words]
        done = subprocess.run(argv, cwd=self.root, env=self.cli.env, capture_output=True, text=True)
        assert done.returncode == 0, done
        return done.stdout.strip()

    def write(self, files):
        for name, text in files.items():
            self.cli.write(f"{self.name}/{name}", text)

    def commit(self, files):
        self.write(files)
        self.git("add", "-A")
        self.git("commit", "-qm", "change", "--allow-empty")
        return self.git("rev-parse", "HEAD")

    def against(self, *options, command=("python", "app.py"), **more):
        return self.cli("exec", "--against=HEAD", *options, "--", *command, cwd=self.root, **more)

    def state(self):
        files = (p for p in self.root.rglob("*") if p.is_file() and "__pycache__" not in p.parts)
        return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}

    def seen(self):
        return set((self.cli.folder / "seen").read_text().splitlines())

    def check_out(self, cwd="."):
        parent = self.cli.folder / "private" / "1"
        parent.mkdir(parents=True)
        repository = Repository.around(str(self.root))
        return checkout.Checkout(repository, repository.commit("HEAD"), parent, self.root / cwd)
