"""Which files the search takes for caches, on real programs that ran once before."""

import functools
import http.server
import os
import shutil
import socket
import subprocess
import sys
import textwrap
import threading
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from coldwarm.evidence.accesses import Access, FileState, FileTrace
from coldwarm.experiments.outside.places import surroundings
from coldwarm.experiments.outside.search import Search, outermost
from coldwarm.experiments.outside.traces import TraceIndex
from coldwarm.launch.host import Host
from coldwarm.launch.outside import abilities, prefixes

PRELUDE = """\
import os, sqlite3, sys, time, uuid
from pathlib import Path
home = Path.home()
def code(path, work=0.0):
    return once(path, "\\x7fELF", work)
def once(path, text="x", work=0.0):
    path = Path(path)
    if not path.exists():
        time.sleep(work)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return path.read_text()
"""


class Program:
    def __init__(self, base):
        self.base, self.run = base, base / "run"
        self.argv = [sys.executable, "-S", "main.py"]

    def write(self, text):
        Path("main.py").write_text(PRELUDE + textwrap.dedent(text))

    def start(self, prefix):
        words = [*prefix, "/bin/sh", "-c", '"$@"; exit $?', "sh", *self.argv]
        return subprocess.run(words, stdin=subprocess.DEVNULL).returncode == 0

    def trace(self, prefix=()):
        ended_well = self.start([*prefix, *prefixes.traced(self.run / "trace")])
        around = surroundings(Host(), self.argv, os.environ, [self.run])
        index = TraceIndex(prefixes.read_trace(self.run / "trace"), around)
        return index, None if ended_well else "it failed"

    def files(self):
        found = (path for path in self.base.rglob("*") if self.run not in path.parents)
        return {path: path.is_file() and path.read_bytes() for path in found}

    def search(self, run_trial=None):
        """What to do about each cache: "cover" it, name it as a "folder", or have it "removed"."""
        assert self.start([])
        (warm, error), before = self.trace(), self.files()
        assert not error
        self.found = found = Search(warm).run(
            run_trial or (lambda hidden: self.trace(prefixes.on_trial(hidden, self.run)))
        )
        assert self.files() == before
        fates = {place: "folder" if place.stays_as_folder else "removed" for place in found.to_name}
        fates |= dict.fromkeys(found.to_cover, "cover")
        return {os.path.relpath(place.path, self.base): fate for place, fate in fates.items()}


@pytest.fixture
def program(tmp_path_factory, monkeypatch):
    if reason := abilities.why_not_traced() or abilities.why_no_trials():
        pytest.skip(reason)
    base = tmp_path_factory.mktemp("o")
    for name in ("home", "work", "run"):
        (base / name).mkdir()
    monkeypatch.setenv("HOME", str(base / "home"))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.chdir(base / "work")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("CLOSED_PORT", str(closed.getsockname()[1]))
        yield Program(base)


CACHES = {
    "a byte in the working folder": ("once('engine.plan')", {"work/engine.plan": "removed"}),
    "a plain name, not text, that takes work": (
        "once('table.dat', '\\0', work=0.3)",
        {"work/table.dat": "removed"},
    ),
    "under the cache folder": ("once(home / '.cache/jit/v1/ab/k')", {"home/.cache/jit": "cover"}),
    "a compiler's output with its sources": (
        "once('../store/a/k.c'); code('../store/a/k.so')",
        {"store": "cover"},
    ),
    "named like a hash and like code": ("once('../store/0123456789ab/k.so')", {"store": "folder"}),
    "code beside a source of the user's": (
        """
        if not os.path.exists('../run/set-up'): once('src/k.c'); Path('../run/set-up').touch()
        os.path.exists('src/k.so') or (Path('src/k.c').read_text(), code('src/k.so'))
        """,
        {"work/src/k.so": "removed"},
    ),
    "code beside an output": (
        "code('out/k.so'); Path('out/answer').write_text(str(time.time()))",
        {"work/out/k.so": "removed"},
    ),
    "beside settings, a log and weights": (
        """
        once(home / '.tool/config.toml'); once(home / '.tool/w.safetensors')
        once(home / '.tool/kernels/k.bin'); open(home / '.tool/run.log', 'a').write('ran')
        """,
        {"home/.tool/kernels": "folder"},
    ),
    "beside a record that each start adds to": (
        "once(home / '.cache/jit/k'); open(home / '.cache/jit/done', 'a').write('job')",
        {"home/.cache/jit/k": "removed"},
    ),
    "beside a small count of its uses": (
        "once(home / '.cache/jit/k'); (home / '.cache/jit/uses').write_text(str(time.time()))",
        {"home/.cache/jit": "cover"},
    ),
    "a database that a hit opens to write": (
        """
        os.makedirs(home / '.cache/jit', exist_ok=True)
        db = sqlite3.connect(home / '.cache/jit/all.db', isolation_level=None)
        db.execute('pragma journal_mode=wal'); db.execute('create table if not exists k (v)')
        db.execute('select * from k').fetchone() or db.execute('insert into k values (1)')
        """,
        {"home/.cache/jit": "cover"},
    ),
    "a database that every start adds to": (
        """
        os.makedirs(home / '.cache/jit', exist_ok=True)
        db = sqlite3.connect(home / '.cache/jit/all.db', isolation_level=None)
        db.execute('create table if not exists k (v)'); db.execute('insert into k values (1)')
        """,
        {"home/.cache/jit": "folder"},
    ),
    "a folder that is only listed": (
        """
        os.makedirs(home / '.jit', exist_ok=True)
        os.listdir(home / '.jit') or (time.sleep(0.3), (home / '.jit/k').write_text('x'))
        """,
        {"home/.jit": "folder"},
    ),
    "a folder that is only looked at": (
        "os.path.isdir('made') or (time.sleep(0.3), os.mkdir('made'), once('made/k.so'))",
        {"work/made": "removed"},
    ),
    "saved anew at each exit": (
        """
        path = Path('timing.cache'); known = path.read_text() if path.exists() else 'x'
        import atexit; atexit.register(path.write_text, known)
        """,
        {"work/timing.cache": "removed"},
    ),
    "a folder that is only looked at, with a source of the user's": (
        """
        os.path.isdir('made') or (time.sleep(0.3), os.mkdir('made'), once('made/k.so'))
        if not os.path.exists('../run/set-up'): Path('made/notes.md').write_text('mine')
        Path('../run/set-up').touch()
        """,
        {"work/made/k.so": "removed"},
    ),
    "beside a pipe": (
        "once(home / '.cache/jit/k'); p = home / '.cache/jit/ctl'; p.exists() or os.mkfifo(p)",
        {"home/.cache/jit/k": "removed"},
    ),
    "built after asking a hub in vain": (
        """
        import socket
        path = home / '.cache/jit/k.bin'
        if not path.exists():
            socket.socket().connect_ex(('127.0.0.1', int(os.environ['CLOSED_PORT'])))
        once(path, '\\0', work=0.3)
        """,
        {"home/.cache/jit": "cover"},
    ),
    "a stamp": (
        "os.path.exists('built') or (time.sleep(0.3), Path('built').touch())",
        {"work/built": "removed"},
    ),
    "new code in each start": (
        "code(home / f'.cache/jit/{uuid.uuid4().hex}')",
        {"home/.cache/jit": "cover"},
    ),
    "new files in each start, which may be results": (
        "once(home / f'.cache/jit/{uuid.uuid4().hex}.bin')",
        {"home/.cache/jit": "folder"},
    ),
    "a folder that is renamed into place": (
        """
        if not os.path.exists(home / '.jit/k/a.so'):
            code(home / '.jit/staging/a.so'); os.rename(home / '.jit/staging', home / '.jit/k')
        """,
        {"home/.jit": "cover"},
    ),
    "behind inputs that it cannot do without": (
        """
        for name in ('first', 'second.bin', 'vendor.so'):
            if not os.path.exists('../run/set-up'): Path(name).write_text('input')
            Path(name).read_text()
        Path('../run/set-up').touch(); once('engine.plan')
        """,
        {"work/engine.plan": "removed"},
    ),
}
NO_CACHES = {
    "a result that is computed only when absent": "once('stats.json', work=0.3)",
    "results whose names look like hashes": """
        [path.read_text() for path in Path().glob('scores-*')]
        once(f'scores-{uuid.uuid4().hex}.json', work=0.3)
        """,
    "defaults under a plain name": "once(home / '.tool/profile', 'colour = true')",
    "a checkpoint": "Path('state.bin').write_text(once('state.bin', work=0.3) + 'x')",
    "an output that is read back": "Path('result.so').write_text('x'); open('result.so').read()",
    "a record of runs": """
        db = sqlite3.connect('runs.db', isolation_level=None)
        db.execute('create table if not exists r (v)'); db.execute('insert into r values (1)')
        """,
    "a copy of an input": """
        import shutil; once('packed.csv', 'x' * 100)
        os.makedirs(home / '.cache/tool', exist_ok=True)
        (home / '.cache/tool/a').exists() or shutil.copy('packed.csv', home / '.cache/tool/a')
        """,
}


@pytest.mark.parametrize("case", CACHES)
def test_a_cache_is_found_in_its_place(program, case):
    text, expected = CACHES[case]
    program.write(text)
    assert program.search() == expected
    assert program.found.why_unsettled is None


@pytest.mark.parametrize("case", NO_CACHES)
def test_other_files_raise_no_alarm(program, case):
    program.write(NO_CACHES[case])
    assert program.search() == {}


def test_packages_on_the_search_path_cost_no_trial_and_hide_no_cache(program, monkeypatch):
    for name in ("native/core.so", "native/schemas/draft", "native-1.dist-info/METADATA"):
        (path := program.base / "layer" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text("Name: native")
    path.with_name("RECORD").write_text("native/core.so,,\n../../bin/tool,,\n")
    monkeypatch.setenv("PYTHONPATH", str(program.base / "layer"))
    reads = "once('../layer/native/core.so'); once('../layer/native/schemas/draft')\n"
    program.write(reads)
    assert (program.search(), program.found.trials) == ({}, 0)
    program.write(reads + "once('../layer/kernel_cache/a.cubin', work=0.3)")
    assert program.search() == {"layer/kernel_cache": "folder"}


def test_known_kinds_of_file_cost_no_trial(program):
    program.write(
        """
        for name in ('.cache/huggingface/hub/blobs/0a', '.cache/matplotlib/fontlist-v3.json',
                     '.cache/tool/tokenizer.bin', '.tool/settings.json', '.aws/x', '.netrc'):
            once(home / name)
        once('model.pt'); once('input'); open('run.log', 'a').write('ran')
        """
    )
    program.argv.append("--from=input")
    assert (program.search(), program.found.trials) == ({}, 0)


@pytest.mark.parametrize("server", ["ours", "its own"])
def test_a_download_stays_beside_a_cache(program, server):
    (program.run / "blob").write_text("payload")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=program.run)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as ours:
        threading.Thread(target=ours.serve_forever, daemon=True).start()
        program.write(
            f"""
            import http.client, http.server as h, threading
            port, blob = {ours.server_port}, home / '.cache/tool/blob.bin'
            if {server != "ours"}:
                own = h.HTTPServer(('127.0.0.1', 0), h.SimpleHTTPRequestHandler)
                threading.Thread(target=own.serve_forever, daemon=True).start()
                port = own.server_port
            if not blob.exists():
                link = http.client.HTTPConnection('127.0.0.1', port); link.request('GET', '/blob')
                once(blob, link.getresponse().read().decode())
            once(home / '.cache/tool/k.bin')
            """
        )
        assert program.search() == {"home/.cache/tool/k.bin": "removed"}
        ours.shutdown()


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_a_program_that_is_built_once(program):
    Path("main.c").write_text("int main(void) { return 0; }")
    program.argv = ["sh", "-c", "test -x tool || cc main.c -o tool; ./tool"]
    assert (program.search(), program.found.trials) == ({"work/tool": "removed"}, 1)


def test_without_trials_likely_caches_are_named_and_no_more(program):
    program.write("once(home / '.cache/jit/k'); once('engine.plan'); once('input', '\\0')")
    found = program.search(lambda hidden: (None, "no namespaces"))
    assert found == {"home/.cache/jit": "folder", "work/engine.plan": "removed"}
    assert program.found.why_unsettled == "no namespaces"


@pytest.mark.parametrize("source", ["__init__.py", "model.py", "ext.cpp"])
def test_without_trials_no_folder_with_sources_is_offered_for_removal(program, source):
    program.write(f"once('pkg/{source}'); code('pkg/ext.so')")
    assert program.search(lambda hidden: (None, "forbidden")) == {"work/pkg/ext.so": "removed"}


def test_a_project_in_the_downloads_folder_is_searched(program, monkeypatch):
    (project := program.base / "home/Downloads/project").mkdir(parents=True)
    monkeypatch.chdir(project)
    program.write("once('engine.plan')")
    assert program.search() == {"home/Downloads/project/engine.plan": "removed"}


def test_a_trial_that_fails_by_itself_is_blamed_on_its_own_error(program):
    program.write("assert not os.path.exists('../run/broken'); once('engine.plan')")

    def broken(hidden):
        (program.run / "broken").touch()
        return program.trace(prefixes.on_trial(hidden, program.run))

    assert program.search(broken) == {"work/engine.plan": "removed"}
    assert (program.found.why_unsettled, program.found.trials) == ("it failed", 1)


@given(
    st.sampled_from(
        ["/h/.cache/huggingface", "/h/.ssh", "/usr/lib", "/v/site-packages", "/run-folder", "/dl"]
    ),
    st.lists(st.sampled_from(["cache", "jit", "0123456789ab", "k.so", "a.out"]), min_size=1),
    st.booleans(),
)
def test_nothing_in_a_protected_folder_is_ever_suspect(folder, names, changed):
    around = surroundings(Host(), [], {"HOME": "/h", "HF_HOME": "/dl"}, ["/run-folder"])
    paths = "/".join([folder, *names]), "/h/.cache/jit/k.so"
    trace = FileTrace(
        accesses=tuple(Access(0.0, 1, "read", path, not changed) for path in paths),
        files=dict.fromkeys(paths, FileState("code", 1, 0.0, changed)),
    )
    assert list(filter(TraceIndex(trace, around).is_suspect, paths)) == [paths[1]]


def test_a_place_inside_another_is_left_out():
    assert outermost(["/c/v1", "/c-1", "/c", "/cc", "/c/v1/k"]) == ["/c", "/c-1", "/cc"]
