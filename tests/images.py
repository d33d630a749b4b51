"""A podman with storage of its own, and images that it builds from this machine's files."""

import contextlib
import os
import re
import shlex
import shutil
import signal
import subprocess
import sysconfig
import tempfile
import textwrap
from pathlib import Path

import pytest
from conftest import FAKE, ROOT, CommandLine

from coldwarm.launch.workspace import remove

SYSTEM_PYTHON = Path("/usr/bin/python3")
ORDINARY_USER = 54321
# A saved folder's `run` needs most of these.
TOOLS = (
    "sh cat chmod chown cksum cp cut dirname find flock grep head id ls mkdir mktemp mv nproc "
    "paste readlink rm rmdir sed sleep sort touch tr true uname"
)
UNUSED = ("test", "*-packages", "config-3*", "idlelib", "ensurepip", "lib2to3", "*.opt-?.pyc")
# The user exists, and has more ids than its own, only in a mount namespace of the test's.
BECOME = """
for name in passwd subuid subgid; do mount --bind "$0/$name" "/etc/$name" || exit; done
exec setpriv --reuid={user} --regid={user} --clear-groups "$@"
"""


def copy_programs(programs, rootfs):
    """Copy programs and their libraries, each to the path that it has here."""
    listing = subprocess.run(["ldd", *map(str, programs)], capture_output=True, text=True).stdout
    for path in {*map(str, programs), *re.findall(r"\s(/\S+) \(0x", listing)}:
        (target := rootfs / path.lstrip("/")).parent.mkdir(parents=True, exist_ok=True)
        if not target.exists():
            shutil.copy2(path, target)


def copy_tools(rootfs, names=TOOLS):
    (rootfs / "usr/bin").mkdir(parents=True, exist_ok=True)
    (rootfs / "bin").symlink_to("usr/bin")
    copy_programs([shutil.which(name, path="/usr/bin:/bin") for name in names.split()], rootfs)
    (rootfs / "tmp").mkdir()
    (rootfs / "tmp").chmod(0o1777)


def copy_python(rootfs):
    python = SYSTEM_PYTHON.resolve()
    ask = [python, "-c", "import os; print(os.path.dirname(os.__file__))"]
    library = Path(subprocess.run(ask, capture_output=True, text=True).stdout.strip())
    ignore = shutil.ignore_patterns(*UNUSED)
    shutil.copytree(library, rootfs / library.relative_to("/"), ignore=ignore, symlinks=True)
    copy_programs([python, *library.glob("lib-dynload/*.so")], rootfs)
    for name in ("python", "python3"):
        (rootfs / "usr/bin" / name).symlink_to(python)


class Podman:
    """`cli` runs coldwarm with this engine. A rootless one belongs to an ordinary user."""

    def __init__(self, rootless):
        self.folder = Path(tempfile.mkdtemp(prefix="cw-pod-")).resolve()
        self.cli, self.program = CommandLine(self.folder), self.folder / "bin" / "podman"
        self.prefix = []
        own = {name: self.folder / name for name in ("root", "runroot", "tmpdir")}
        options = [f"--{name}={path}" for name, path in own.items()]
        options += ["--cgroup-manager=cgroupfs", "--events-backend=file", "--runtime=runc"]
        call = shlex.join([shutil.which("podman"), *options])
        self.cli.write("bin/podman", f'#!/bin/sh\nexec {call} "$@"\n').chmod(0o755)
        # No container gets a network, and root may not be granted podman's usual limits.
        limits = "" if rootless else 'default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]'
        settings = self.cli.write("containers.conf", f'[containers]\nnetns = "none"\n{limits}\n')
        self.cli.write("coldwarm.toml", f'engine = "{self.program}"\nlock = "none"\n')
        del self.cli.env["CONTAINER_HOST"]
        self.cli.env |= {"CONTAINERS_CONF": str(settings), "HOME": str(self.folder)}
        self.cli.env |= {"XDG_RUNTIME_DIR": str(self.folder), "PYTHONDONTWRITEBYTECODE": "1"}
        if rootless and os.geteuid() == 0:
            self._belong_to(ORDINARY_USER)

    def _belong_to(self, user):
        self.cli.write("passwd", f"root:x:0:0::/root:/bin/sh\ntester:x:{user}:{user}::/:/bin/sh\n")
        for name in ("subuid", "subgid"):
            self.cli.write(name, "tester:200000:65536\n")
        self.prefix = ["unshare", "--mount", "sh", "-c", BECOME.format(user=user), str(self.folder)]
        self.cli.python = [*self.prefix, str(SYSTEM_PYTHON)]
        self.cli.env["PYTHONPATH"] = f"{FAKE}:{ROOT}:{sysconfig.get_path('purelib')}"
        for folder in (self.folder, self.cli.temp):
            os.chown(folder, user, user)

    def __call__(self, *words, check=True):
        argv = [*self.prefix, self.program, *map(str, words)]
        done = subprocess.run(argv, env=self.cli.env, cwd="/", capture_output=True, text=True)
        assert not (check and done.returncode), done.stderr
        return done.stdout if check else done

    def build(self, name, dockerfile, context=None, check=True):
        context = context or self.folder / "context"
        context.mkdir(exist_ok=True)
        if dockerfile:
            (context / "Dockerfile").write_text(textwrap.dedent(dockerfile))
        options = ["--pull-never", "--network=none", "--layers=false", "--quiet"]
        return self("build", *options, "--tag", name, context, check=check)

    def containers(self):
        return self("ps", "--all", "--format={{.Names}}").split()

    def build_base(self):
        """Build `base`: a shell, a few tools, Python and the fake compiler. Skip if that fails."""
        rootfs = self.folder / "base" / "rootfs"
        copy_tools(rootfs)
        copy_python(rootfs)
        (rootfs / "app").mkdir()
        shutil.copy2(FAKE / "fakec.py", rootfs / "app")
        text = "FROM scratch\nCOPY rootfs /\nENV PATH=/usr/bin\nWORKDIR /app\nRUN chmod 1777 /tmp"
        if (done := self.build("base", text, rootfs.parent, check=False)).returncode:
            pytest.skip(f"podman cannot build and run an image here: {done.stderr.strip()[-300:]}")
        imports = [*self.cli.python, "-c", "import coldwarm.api.measuring"]
        if subprocess.run(imports, env=self.cli.env, cwd="/", capture_output=True).returncode:
            pytest.skip("an ordinary user cannot run this checkout")

    def close(self):
        self("rm", "--all", "--force", "--time=0", check=False)
        self("rmi", "--all", "--force", check=False)
        for pause in (self.folder / "tmpdir/pause.pid", self.folder / "libpod/tmp/pause.pid"):
            with contextlib.suppress(OSError):
                os.kill(int(pause.read_text()), signal.SIGKILL)
        subprocess.run(["umount", self.folder / "root/overlay"], capture_output=True)
        remove(self.folder)
        self.cli.close()


@contextlib.contextmanager
def podman_with_base(rootless):
    for program in ("podman", "runc", SYSTEM_PYTHON, *["newuidmap"] * rootless):
        if not shutil.which(program):
            pytest.skip(f"needs {program}; scripts/setup --tests installs podman, runc and uidmap")
    if not rootless and os.geteuid():
        pytest.skip("needs root")
    with contextlib.closing(Podman(rootless)) as podman:
        podman.build_base()
        yield podman
