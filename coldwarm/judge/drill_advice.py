"""What to do about a drill's outcome."""

from collections.abc import Sequence

from coldwarm.evidence.model import Evidence, File
from coldwarm.judge.attempts import FAILURES
from coldwarm.results.deployment import Drill
from coldwarm.wording import layers_named, listed

LOST_FOLDERS = {
    "tmp": "the temp folder (TMPDIR)",
    "triton": "~/.triton (TRITON_HOME)",
    "cuda": "~/.nv/ComputeCache (CUDA_CACHE_PATH)",
    "jiterator": "~/.cache/torch/kernels (PYTORCH_KERNEL_CACHE_PATH)",
}
PUBLISH_WHOLE = (
    "Fill the cache in a private folder, and rename or copy it into place only after the start "
    "has succeeded. After a kill, delete the cache folder and the temp folder."
)


def advice(drill: Drill, cold: Evidence, lost: Sequence[File]) -> str:
    if drill.outcome in ("hit", "ran"):
        return ""
    lasting = drill.outcome in FAILURES or drill.heals is False
    match drill.name:
        case "moved":
            return _moved(drill)
        case "new-container":
            return _new_container(lost)
        case "read-only":
            return "Copy the cache to a writable folder before each start, or mount an overlay."
        case "stampede":
            return "Fill the cache with one process first, or give each process its own folder."
        case "killed":
            return PUBLISH_WHOLE if lasting else ""
        case "truncated":
            return _truncated(cold) if lasting else ""
    return _changed(drill)


def _moved(drill: Drill) -> str:
    same_path = "Restore the cache at the path where it was filled."
    if drill.cure is None:
        return same_path
    setting = " ".join(f"{name}={value}" for name, value in drill.cure.env.items())
    if not drill.cure.works:
        return f"{same_path} {setting} does not cure it (tried)."
    return f"Set {setting} where the cache is filled and where it is used (tried: it then hits)."


def _new_container(lost: Sequence[File]) -> str:
    if not lost:
        return "Keep the temp folder too: nothing else was taken away."
    places = [
        "$TMPDIR/torchinductor_$USER"
        if file.layer == "cpp_header"
        else LOST_FOLDERS.get(file.cache, f"the {file.cache} cache")
        for file in lost
    ]
    return (
        f"Keep {listed(places, 5)} too, for the {layers_named(file.layer for file in lost)} files, "
        "or ship a package: see `coldwarm routes`."
    )


def _truncated(cold: Evidence) -> str:
    text = "Verify a checksum after each copy of the cache, and delete the cache if it fails."
    if any(file.layer == "xla" for file in cold.written):
        text += " JAX never replaces an entry that exists, so delete the one its warning names."
    return text


def _changed(drill: Drill) -> str:
    if drill.outcome in FAILURES:
        return (
            "The cache's key leaves this change out. Never share a cache across it: name the "
            "cache's folder after all that it depends on, such as the commit and the CPU type."
        )
    return "The old cache does not cover this change. Fill it again before you deploy."
