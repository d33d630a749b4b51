"""The example server in a real image: from a miss as shipped, through `pack`, to a hit."""

import os
import re
import shutil
import socket
import subprocess
import sys
import sysconfig
import tarfile
from importlib import metadata
from pathlib import Path

import pytest
from conftest import ROOT
from images import copy_programs, copy_tools, podman_with_base
from packaging.requirements import Requirement

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
PACKAGES = "torch", "transformers", "fastapi", "uvicorn"
LINKED = """
*crt*.o libc.so* libc_nonshared.a libm.so* libmvec.so* libgomp.so* libstdc++.so* libgcc_s*
libpthread.* libdl.* librt.* libutil.* libz.so*
"""
UNUSED = re.compile(
    r"/torch/(test|bin/test_.*)$|/(lto1|cc1|config-3[^/]*|lib[a-z]*san\.a)$|\.opt-.\.pyc$"
)
SERVER = """
FROM tools
ENV PATH=/usr/local/bin:/usr/bin LD_LIBRARY_PATH=/usr/local/lib HF_HOME=/models HF_HUB_OFFLINE=1
WORKDIR /app
COPY embedding_server.py .
USER 1000
ENTRYPOINT ["python", "embedding_server.py"]
CMD ["--port", "{port}"]
"""


def installed(names):
    """Return the files and folders of these packages, and of all that they require."""
    found, waiting = {}, list(names)
    while waiting:
        package = metadata.distribution(waiting.pop())
        if package.name not in found:
            tops = {file.parts[0] for file in package.files} - {"..", "__pycache__"}
            found[package.name] = [package.locate_file(top) for top in tops]
            needs = map(Requirement, package.requires or ())
            waiting += [r.name for r in needs if not r.marker or r.marker.evaluate({"extra": ""})]
    return {path for paths in found.values() for path in paths}


def contents(rootfs, packages):
    """Yield this machine's g++, Python, packages and model, each with its place in the image."""
    (rootfs / "usr/lib").mkdir(parents=True)
    (rootfs / "lib").symlink_to("usr/lib")
    copy_tools(rootfs)
    python, library = Path(sys.executable).resolve(), Path(sysconfig.get_path("stdlib"))
    compiler = [Path(top) for top in ("/usr/lib/gcc", "/usr/libexec/gcc") if os.path.isdir(top)]
    system = Path("/usr/lib", sysconfig.get_config_var("MULTIARCH"))
    programs = [
        *map(shutil.which, ("g++", "as", "ld", "openssl")),
        *library.glob("lib-dynload/*.so"),
    ]
    programs += [path for top in compiler for path in top.rglob("cc1plus")]
    copy_programs([*programs, *(p for glob in LINKED.split() for p in system.glob(glob))], rootfs)
    for top in compiler:  # It comes whole below, and an archive may hold no path twice.
        shutil.rmtree(rootfs / top.relative_to("/"), ignore_errors=True)
    yield from ((path, path.name) for path in rootfs.iterdir())
    yield from ((path, path) for path in (*compiler, Path("/usr/include")))
    yield python, "usr/local/bin/python"
    yield Path(sysconfig.get_path("include")), f"usr/local/include/{library.name}"
    yield from (
        (path, f"usr/local/lib/{path.name}") for path in library.parent.glob("libpython*.so*")
    )
    home = f"usr/local/lib/{library.name}"
    yield from (
        (p, f"{home}/{p.name}")
        for p in library.iterdir()
        if p.name not in ("site-packages", "test")
    )
    yield from ((path, f"{home}/site-packages/{path.name}") for path in installed(packages))
    hub = pytest.importorskip("huggingface_hub")
    try:
        model = Path(
            hub.snapshot_download(MODEL, allow_patterns=["*.json", "*.txt", "*.safetensors"])
        )
    except OSError as error:
        pytest.skip(f"cannot download {MODEL}: {error}")
    cached = f"models/hub/{model.parents[1].name}"
    yield model.parents[1] / "refs", f"{cached}/refs"
    for path in filter(Path.is_file, model.iterdir()):
        yield path.resolve(), f"{cached}/snapshots/{model.name}/{path.name}"


def import_tools(podman, packages=PACKAGES):
    """Make the image `tools`. It has over a gigabyte, so it is streamed, with no build context."""

    def for_everyone(entry):
        if UNUSED.search(entry.name):
            return None
        entry.uid, entry.gid, entry.mode = 0, 0, entry.mode | 0o444
        return entry

    files, argv = (
        list(contents(podman.folder / "tools", packages)),
        [podman.program, "import", "-", "tools"],
    )
    with (
        subprocess.Popen(argv, env=podman.cli.env, stdin=subprocess.PIPE) as engine,
        tarfile.open(fileobj=engine.stdin, mode="w|", format=tarfile.GNU_FORMAT) as archive,
    ):
        for path, name in files:
            archive.add(path, str(name).lstrip("/"), filter=for_everyone)
    assert engine.returncode == 0


def build_server(podman):
    """Build the image `embedder`, and return the options that ask its server."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    podman.cli.write(
        "context/embedding_server.py", (ROOT / "examples/embedding_server.py").read_text()
    )
    podman.build("embedder", SERVER.format(port=port))
    url = f"http://127.0.0.1:{port}"
    request = f"--request={url}/embed", '--data={"texts": ["Hello"]}'
    return f"--ready-url={url}/health", *request, "--header=Content-Type: application/json"


@pytest.mark.sweep
def test_the_example_server_goes_from_a_miss_to_a_hit():
    with podman_with_base(rootless=os.geteuid() != 0) as podman:
        import_tools(podman)
        asking = build_server(podman)

        def succeeds(command, image, *options):
            outcome = podman.cli(command, "--image", image, *options, *asking)
            print(outcome)
            assert outcome.code == 0
            return outcome

        assert succeeds("exec", "embedder", "--runs=1")["embedder@as-is"]["verdict"] == "miss"
        assert "podman build -t NAME" in succeeds("pack", "embedder", "--save=packed").stdout
        podman.build("embedder-warm", None, podman.folder / "packed")
        strict = "--container-arg=--read-only", "--container-arg=--user=4321"
        shipped = succeeds("exec", "embedder-warm", "--runs=1", *strict)["embedder-warm@as-is"]
        assert shipped["verdict"] == "hit"
        assert [check["outcome"] for check in shipped["checks"]] == ["same"]
