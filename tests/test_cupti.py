"""CUPTI's records are read only where their layout is known. A small C library stands in for it."""

import ctypes
import subprocess

import pytest

from coldwarm.worker.steady import cupti
from coldwarm.worker.steady.support import Refused

LIBRARY = """
#include <stddef.h>
#include <stdint.h>

uint32_t version, status, registered;
static void (*lend)(char **, size_t *, size_t *);
static void (*give)(void *, uint32_t, char *, size_t, size_t);

int cuptiGetVersion(uint32_t *out) { *out = version; return status; }
int cuptiGetResultString(int code, const char **out) { *out = "UNKNOWN"; return 0; }
int cuptiActivityRegisterCallbacks(void *a, void *b) { lend = a, give = b, registered++; return 0; }
int cuptiActivityEnable(int kind) { return 0; }
int cuptiActivityDisable(int kind) { return 0; }
int cuptiActivityGetNumDroppedRecords(void *context, int stream, size_t *count) { return 0; }
int cuptiActivityGetNextRecord(char *buffer, size_t size, char **record) {
    return *record ? 12 : (*record = buffer, 0);
}
int cuptiActivityFlushAll(int flag) {
    char *buffer;
    size_t size, most;
    lend(&buffer, &size, &most);
    *(uint32_t *)buffer = 10;
    *(uint64_t *)(buffer + 16) = 100;
    *(uint64_t *)(buffer + 24) = 250;
    *(uint32_t *)(buffer + 48) = 7;
    *(const char **)(buffer + 104) = "add";
    give(0, 0, buffer, size, 208);
    return 0;
}
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    path = tmp_path_factory.mktemp("cupti") / "stand_in.so"
    command = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", path]
    subprocess.run(command, input=LIBRARY, text=True, check=True)
    return ctypes.CDLL(path)


@pytest.fixture
def variables(built, monkeypatch):
    monkeypatch.setattr(cupti, "_find_library", lambda: built)
    monkeypatch.setattr(cupti.Cupti, "_measure_clock", lambda self: 1.0)
    found = {n: ctypes.c_uint32.in_dll(built, n) for n in ("version", "status", "registered")}
    for variable in found.values():
        variable.value = 0
    return found


@pytest.mark.parametrize("version", [18, 26, 28, 130001, 130500])
def test_a_known_version_is_read(variables, version):
    variables["version"].value = version
    reader = cupti.Cupti()
    with reader.recording():
        assert reader.drain() == [cupti.ActivityRecord(100, 250, 7, "add")]


@pytest.mark.parametrize("version", [0, 17, 29, 130600, 140000])
def test_another_version_is_refused_before_anything_is_recorded(variables, version):
    variables["version"].value = version
    with pytest.raises(Refused, match=f"API version {version},"), cupti.Cupti().recording():
        pass
    assert not variables["registered"].value


def test_a_library_that_cannot_tell_its_version_is_refused(variables):
    variables["version"].value, variables["status"].value = 26, 999
    with pytest.raises(Refused, match="cuptiGetVersion failed with UNKNOWN"):
        cupti.Cupti()
