"""The parts of `--image` that need no container."""

import re
from types import SimpleNamespace

import pytest

from coldwarm import api, registry
from coldwarm.errors import BadInput, ColdwarmError
from coldwarm.evidence.model import Evidence, File
from coldwarm.experiments.shipped import causes
from coldwarm.experiments.shipped.causes import Survey
from coldwarm.judge.verdict import Case, judge
from coldwarm.launch.container import files, process
from coldwarm.protocol.events import Lookup
from coldwarm.redact import Secrets

CACHES = {cache.name: cache for cache in registry.caches()}
KEY = "f6xq2ylhb3ukbq4k7tkzvr5a"
DENIED = "echo 'permission denied while trying to connect to the Docker daemon socket' >&2; exit 1"


@pytest.mark.parametrize(
    ("script", "address", "words"),
    [
        (None, "unix:///none", "There is no container engine"),
        (DENIED, "unix:///none", "permission denied .* group docker"),
        ("echo 'Cannot connect' >&2; exit 1", "unix:///none", "Cannot connect. Start its daemon"),
        ("exit 9", "ssh://builder.invalid", "remote daemon, over ssh"),
        ("echo tcp://builder.invalid:2376", "", "remote daemon, over tcp"),
    ],
)
def test_an_engine_that_cannot_serve_gets_its_own_error(
    tmp_path, monkeypatch, script, address, words
):
    engine = tmp_path / "engine"
    if script:
        engine.write_text(f'#!/bin/sh\n[ "$1" = --version ] && echo Docker 1 && exit\n{script}\n')
        engine.chmod(0o755)
    monkeypatch.setenv("DOCKER_HOST", address)
    with pytest.raises(ColdwarmError, match=words):
        api.command(image="app", engine=engine)


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"image": "app", "container_arg": ["--rm"]}, "cannot be --rm"),
        ({"image": "app", "container_arg": ["--pull=always"]}, "cannot be --pull"),
        ({"image": "app", "container_arg": ["other-image"]}, "takes an option"),
        ({"image": "--all"}, "takes the name or id"),
        ({"image": "app", "warm_from": "."}, "does not work with --image"),
        ({"argv": ["true"]}, "need --image"),
    ],
)
def test_bad_input_is_refused_before_any_engine_runs(keywords, words):
    with pytest.raises(BadInput, match=words):
        api.command(engine="/no/engine", **keywords)


@pytest.mark.parametrize(
    ("is_podman", "removal"), [(True, "--unsetenv=GONE"), (False, "--env=GONE")]
)
def test_only_changes_are_passed_and_no_secret_is_in_a_word(monkeypatch, is_podman, removal):
    monkeypatch.setenv("GONE", "the client's own")
    config = {"Config": {"Env": ["KEPT=1", "GONE=1"]}}
    image = SimpleNamespace(config=config, engine=SimpleNamespace(is_podman=is_podman))
    env = {"KEPT": "1", "TMPDIR": "/sandbox", "HF_TOKEN": "hunter2hunter2"}
    words, client = process.passing(image, env, Secrets(env))
    assert words == ["--env=TMPDIR=/sandbox", "--env=HF_TOKEN", removal]
    assert client["HF_TOKEN"] == "hunter2hunter2" and "GONE" not in client
    assert client.get("TMPDIR") != "/sandbox"


def test_few_copies_cover_every_written_file():
    paths = [f"/tmp/cache/{a}/{b}" for a in range(5) for b in range(5)] + ["/app/out"]
    assert files.covering(paths, 2) == ["/app/out", "/tmp/cache"]
    assert files.covering(paths, 99) == sorted(paths)


@pytest.mark.parametrize(
    ("cache", "path", "folder"),
    [
        ("inductor", f"/opt/c/fxgraph/6x/{KEY}/abc", "/opt/c"),
        ("inductor", f"/opt/c/aotautograd/{KEY}/abc", "/opt/c"),
        ("inductor", "/usr/lib/torch/fxgraph/a/passes/b.py", None),
        ("jax", f"/var/jax/jit_f-{KEY}-cache", "/var/jax"),
        ("jax", "/usr/bin/apt-cache", None),
        ("numba", "/app/__pycache__/kernels.solve-3.py311.1.nbc", "/app/__pycache__"),
        ("numba", "/app/__pycache__/others.solve-3.py311.1.nbc", None),
    ],
)
def test_entries_are_found_in_any_folder_and_lookalikes_are_not(cache, path, folder):
    made = [File(path="numba/app_1f/kernels.solve-3.py311.1.nbc", cache="numba", layer="numba")]
    found = re.search(causes.pattern(CACHES[cache], made * (cache == "numba")), path)
    assert (found and path[: found.start()]) == folder


def test_the_wanted_key_at_another_path_outranks_other_keys_at_the_right_one():
    entries = {"/used/jit_f-old-cache": "/used", f"/baked/jit_f-{KEY}-cache": "/baked"}
    found = causes.of_cache(Survey(CACHES["jax"], ["/used"], entries, [f"jit_f-{KEY}"]), "its user")
    assert (found.code, found.env) == ("wrong-path", {"JAX_COMPILATION_CACHE_DIR": "/baked"})
    assert causes.of_cache(Survey(CACHES["jax"], ["/used"], entries, ["jit_g"]), "its user") is None


def test_no_variable_is_advised_for_a_folder_that_its_user_cannot_read():
    path = f"/root/jax/jit_f-{KEY}-cache"
    closed = {path: ("/root", 0o700, 0)}
    found = causes.of_cache(
        Survey(CACHES["jax"], [], {path: "/root/jax"}, closed=closed), "its user"
    )
    assert found.code == "wrong-path" and not found.env and "/root has mode 700" in found.message


def test_an_images_cache_is_a_hit_only_where_counters_show_it():
    def start(outcome, *written):
        lookups = (Lookup(layer="xla", outcome=outcome, key="k"),) if outcome else ()
        return Evidence(ready=1.0, lookups=lookups, written=written)

    counted = File(path="jax/k-cache", cache="jax", layer="xla", key="k", size=9)
    uncounted = File(path="own/plan", cache="own", layer="own", size=9)
    assert judge(Case(None, start("hit"), like=start("miss", counted))) == "hit"
    assert judge(Case(None, start("hit"), like=start("miss", counted, uncounted))) == "unproven"
    assert judge(Case(None, start(None), like=start(None, uncounted))) == "unproven"
    assert judge(Case(None, start(None), like=start(None))) == "none"
