"""What a run does when something beside it spoils its samples."""

import os
import signal

import psutil
import pytest

# Each timed cold start waits here until the test has suspended it. Its output keeps the
# supervisor at work, since a suspension must be seen then too.
SUSPENDED = """
import os, pathlib, fakec
count = pathlib.Path("count")
if not os.listdir(os.environ["FAKE_CACHE"]):
    number = len(count.read_text()) + 1
    count.write_text("x" * number)
    while number <= int(os.environ["SPOILED"]) and not pathlib.Path(f"go{number}").exists():
        pathlib.Path(f"waiting{number}").touch()
        os.write(1, b"line\\n" * 10000)
fakec.build("kernel")
"""


@pytest.mark.parametrize(("spoiled", "codes"), [(1, []), (3, ["host-busy"])])
def test_a_spoiled_sample_is_taken_again_twice_at_most(cli, wait_for, spoiled, codes):
    cli.write("app.py", SUSPENDED)
    cli.write("count", "")
    env = {"COLDWARM_WHEN_BUSY": "retake", "SPOILED": spoiled}
    process = cli.spawn("exec", "--runs=1", "--", "python", "app.py", env=env)
    for number in range(1, spoiled + 1):
        wait_for((cli.folder / f"waiting{number}").exists)
        tree = psutil.Process(process.pid).children(recursive=True)
        for each in tree:
            each.send_signal(signal.SIGSTOP)
        with pytest.raises(psutil.TimeoutExpired):
            tree[-1].wait(1.5)
        for each in tree:
            each.send_signal(signal.SIGCONT)
        (cli.folder / f"go{number}").touch()
    outcome = cli.finish(process)
    (sample,) = outcome.result["samples"]
    assert 2 <= len((cli.folder / "count").read_text()) <= 4
    assert bool(sample["cold"]["noise"]["suspended_s"]) == bool(codes)
    assert set(codes) <= set(outcome.findings())


def test_a_scenario_that_is_edited_during_the_run_is_not_two_programs_under_one_hash(cli):
    path = cli.fake_scenario()
    edit = "    if os.listdir(os.environ['FAKE_CACHE']):\n        open(__file__, 'a').write('#')\n"
    path.write_text(
        "import os\n" + path.read_text().replace("    def double", f"{edit}    def double")
    )
    outcome = cli("run", path, "--only=fake", "--runs=2", "--no-steady")
    assert outcome.code == 1 and "changed during the run" in outcome.result["reason"]
    assert len([each for each in outcome.result["samples"] if each["verdict"]]) <= 1


def test_a_kept_log_can_be_followed_as_it_grows(cli, wait_for):
    script = "echo loading; while ! test -e go.lock; do sleep 0.01; done"
    process = cli.spawn("exec", "--runs=1", "--keep=kept", "--", "sh", "-c", script)
    wait_for(lambda: [p for p in cli.folder.glob("kept/*/*/logs/*.stdout") if p.read_text()])
    (cli.folder / "go.lock").touch()
    assert cli.finish(process).code == 0
    assert not any(map(os.path.islink, cli.folder.glob("kept/*/*")))
