"""Work that one process after another repeats is counted, and its cure removes it."""

import sys

import pytest
from planted import Planter
from supervised import free_port

from coldwarm.judge import repeated_work
from coldwarm.launch.server.options import parse_http

PYTHON = sys.executable
COMPILES = """
import time
from coldwarm import hook

def compiled(key):
    hook.enter_graph("small")
    hook.lookup("own", "hit", name="small", key="in every process")
    hook.leave_graph()
    hook.enter_graph("score")
    began = hook.enter("compile")
    time.sleep(0.4)
    hook.lookup("own", "miss", name="score", key=key)
    hook.leave(began)
    hook.leave_graph()
"""
POOL = """
import multiprocessing
import heavy

if __name__ == "__main__":
    for epoch in range({pools}):
        with multiprocessing.get_context("{method}").Pool(1) as pool:
            pool.map(abs, [1, 2])
"""
SERVED = """
import heavy

async def app(scope, receive, send):
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body", "body": b"ok"})

if __name__ == "__main__":
    import sys, uvicorn
    uvicorn.run("app:app", workers=2, port=int(sys.argv[1]), lifespan="off")
"""


@pytest.fixture(scope="module")
def planter(tmp_path_factory):
    planter = Planter(tmp_path_factory.mktemp("planted"))
    planter.write("site-packages/heavy.py", "import time; time.sleep(0.6)")
    planter.write("site-packages/compiles.py", COMPILES)
    return planter


def finding(planter, program, *argv, **ready):
    evidence = planter.start(program, argv=argv, **ready)
    return next(repeated_work.findings(evidence, evidence), None)


def test_a_pool_in_a_loop_is_counted_and_either_cure_works(planter):
    found = finding(planter, POOL.format(pools=3, method="spawn"))
    assert "imported heavy again: 3 times after the first" in found.message
    assert "(started at app.py:6)" in found.message
    assert found.advice == repeated_work.ONE_POOL + repeated_work.THEN_FORK
    assert float(found.message.partition("work took ")[2].split()[0]) >= 1.8
    assert not finding(planter, POOL.format(pools=1, method="spawn"))
    assert not finding(planter, POOL.format(pools=3, method="fork"))


def test_a_scripts_steps_count_only_if_they_follow_one_another(planter):
    step = f"{PYTHON} app.py"
    found = finding(planter, "import heavy", "sh", "-c", f"{step}; {step}; true")
    assert "1 time after the first" in found.message and found.advice == repeated_work.ONE_PROCESS
    assert not finding(planter, None, "sh", "-c", f"{step} & {step} & wait")


@pytest.mark.parametrize("second_key", ["a", "b"])
def test_a_compile_is_a_repeat_only_under_the_same_key(planter, second_key):
    line = f"{PYTHON} app.py a; {PYTHON} app.py {second_key}; true"
    found = finding(
        planter, "import compiles, sys; compiles.compiled(sys.argv[1])", "sh", "-c", line
    )
    assert bool(found and "compiled or loaded score" in found.message) == (second_key == "a")


@pytest.mark.sweep
def test_uvicorn_run_repeats_the_imports_and_its_command_line_does_not(planter):
    port = str(free_port())
    http = parse_http(f"127.0.0.1:{port}")
    found = finding(planter, SERVED, PYTHON, "app.py", port, http=http)
    assert "`uvicorn MODULE:app --workers N`" in found.advice
    words = ("-m", "uvicorn", "app:app", "--workers", "2", "--port", port, "--lifespan", "off")
    assert not finding(planter, None, PYTHON, *words, http=http)


@pytest.mark.sweep
def test_a_worker_that_dies_while_it_loads_is_reported(planter):
    program = """
    import heavy, os
    if not os.path.exists(mark := os.environ["TMPDIR"] + "/compiled"):
        os.mkdir(mark)
        os.kill(os.getpid(), 9)

    def app(environ, respond):
        respond("200 OK", [])
        return []
    """
    address = f"127.0.0.1:{free_port()}"
    words = ("-m", "gunicorn", "app:app", "-b", address, "--no-control-socket")
    found = finding(planter, program, PYTHON, *words, http=parse_http(address))
    assert found.advice == repeated_work.WORKER_LOST


@pytest.mark.sweep
@pytest.mark.parametrize("persistent", [False, True])
def test_a_data_loaders_workers_are_cured_by_persistent_workers(planter, persistent):
    program = f"""
    from torch.utils.data import DataLoader

    if __name__ == "__main__":
        options = dict(multiprocessing_context="spawn", persistent_workers={persistent})
        batches = DataLoader(range(4), num_workers=1, **options)
        for epoch in range(3):
            list(batches)
    """
    found = finding(planter, program)
    if persistent:
        assert not found
    else:
        assert "imported torch again: 3 times" in found.message
        assert "persistent_workers=True" in found.advice
