"""The parts of a result as text, the same in the terminal, in exports and on the page."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from coldwarm.results.model import Result, Run
from coldwarm.results.steady import Steady
from coldwarm.value_text import counted, listed, seconds, size

Item = TypeVar("Item")
Key = TypeVar("Key")

PEAKS = {
    "peak_tree_bytes": "memory of all processes",
    "peak_host_bytes": "memory of the largest process",
    "peak_device_bytes": "device memory",
}


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    """Group items by their key. The groups are in the order of their first items."""
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def name_of(result: Result, among: Sequence[Result] = ()) -> str:
    """Return the result's name. It is marked if it ran on the CPU `among` results on a GPU."""
    name = f"{result.name}@{result.variant}" if result.variant else result.name
    on_gpu = any(each.device not in (None, "cpu") for each in among)
    return f"{name} (cpu)" if on_gpu and result.device == "cpu" else name


def warm_word(result: Result) -> str:
    """Return what to call the start that is stored as `warm`. A watched one may have been cold."""
    return "watched" if result.made_by == "watch" else "warm"


def title(name: str, results: list[Result], run: Run) -> str:
    """Say on what the results were measured, with which versions, and how often."""
    machine = run.machine_of(results[0])
    devices = {result.device for result in results if result.device}
    places = []
    # coldwarm cannot see which device a command chooses, so it names all that are there.
    if devices - {"cpu"} or (machine.gpus and not devices):
        places.append(machine.gpus[0].name if machine.gpus else "a GPU")
    if "cpu" in devices or not devices:
        places.append(f"{machine.cpu or 'the CPU'} ({counted(machine.cores or 0, 'core')})")
    parts = [f"{name} on {' and '.join(places)}"]
    if image := results[0].image:
        limit = f" with a CPU limit of {image.cpu_limit:g}" if image.cpu_limit else ""
        about = f"{image.id.removeprefix('sha256:')[:12]}, {size(image.size_bytes)}"
        parts.append(f"in the image {image.name} ({about}){limit}")
    for framework, own in grouped(results, lambda result: result.framework or "python").items():
        versions = [result.versions.get(framework) for result in own]
        if framework != "python" and any(versions):
            parts.append(f"{framework} {listed(versions)}")
    if samples := max(len(result.samples) for result in results):
        parts.append(f"medians of {samples} samples" if samples > 1 else "1 sample")
    return ", ".join(parts) + ("" if run.complete else " (not complete)")


def goal(results: Sequence[Result], with_requests: bool = False) -> str:
    """Return where the clock stopped: at the "result", "exit", "ready" or first "response"."""
    starts = [times for result in results for times in (result.cold, result.warm) if times]
    if with_requests and any(times.first_response_s for times in starts):
        return "response"
    if any(times.serving for times in starts):
        return "ready"
    return "exit" if results[0].command else "result"


def outcome(result: Result) -> str:
    return (result.verdict or "-") if result.status == "ok" else result.status


def output(result: Result) -> str:
    """Say in one word whether the result's output was right."""
    outcomes = {check.outcome for check in result.checks}
    if "different" in outcomes:
        return "WRONG"
    return "right" if "same" in outcomes and result.status == "ok" else "-"


def speedup(result: Result) -> str:
    """Give the speed-up from cold to warm with its range. It has none if nothing was compiled."""
    ratio = result.speedup
    if ratio is None or result.verdict == "none":
        return "-"
    spread = f" ({ratio.low:.2f}-{ratio.high:.2f})" if ratio.low < ratio.high else ""
    return f"{ratio.median:.2f}x{spread}"


def gains(result: Result) -> dict[str, str]:
    """Return what the cache and the compiler gain, by the titles of the figures."""
    even = result.break_even
    break_even = f"{calls(even.cold_calls)} / {calls(even.warm_calls)}" if even else "-"
    return {
        "speed-up": speedup(result),
        "cache": size(result.cache_bytes or None),
        "calls to beat eager, cold / warm": break_even,
    }


def calls(number: int | None) -> str:
    """Give a break-even point to two digits, since it is a quotient of two differences."""
    return "never" if number is None else f"{float(f'{number:.2g}'):,.0f}"


def first_steady(result: Result) -> Steady:
    """Return the steady state of the first shape, which is empty if it was not measured."""
    return (result.shapes[0].steady if result.shapes else None) or Steady()


def healing(heals: bool | None) -> str:
    return "-" if heals is None else "heals" if heals else "does not heal"


def deployment_figures(result: Result) -> dict[str, str]:
    """Return the figures of a drill or a route by their headers, which may have two lines."""
    if drill := result.drill:
        return {"against\nplain warm": _factor(drill.cost), "next start": healing(drill.heals)}
    if route := result.route:
        return {
            "against\neager": _factor(route.against_eager),
            "load +\nrun": seconds(result.warm.first_run_s if result.warm else None),
            "build": seconds(route.build_s),
            "size": size(route.size_bytes),
            "steady\nstate": seconds(first_steady(result).wall_s),
        }
    return {}


def snapshot_facts(result: Result) -> list[str]:
    """Return the sentences on a snapshot's image, or none for any other result."""
    if not (snapshot := result.route and result.route.snapshot):
        return []
    on_gpu = f", with {counted(snapshot.gpu_processes, 'process', 'processes')} taken off the GPU"
    facts = [
        f"The image has {size(snapshot.image_bytes)}. Its dump took {seconds(snapshot.dump_s)}"
        f"{on_gpu if snapshot.gpu_processes else ''}."
    ]
    if snapshot.from_disk_s:
        facts.append(f"Out of the page cache, one start took {seconds(snapshot.from_disk_s)}.")
    elif snapshot.why_not_from_disk:
        facts.append(f"No start was timed from the disk, since {snapshot.why_not_from_disk}.")
    if (after_s := first_steady(result).wall_s) and snapshot.call_before_s:
        before = seconds(snapshot.call_before_s)
        facts.append(f"A later call takes {seconds(after_s)}, against {before} after a warm start.")
    settings = " ".join(f"{name}={value}" for name, value in snapshot.settings.items())
    return facts + [f"The program was started with {settings}."] * bool(settings)


def route_order(result: Result) -> tuple[bool, bool, int]:
    """Sort eager first, then the routes by their rank, and skipped results last."""
    rank = result.route.rank if result.route else None
    return not result.eager, result.status == "skipped", rank or 1000


def phase_name(key: str) -> str:
    return key.removesuffix("_s").replace("_", " ")


def moment(started: str) -> str:
    return re.sub(r"^(.{10})T(..:..):..(\.\d+)?Z$", r"\1 \2 UTC", started)


def _factor(ratio: float | None) -> str:
    return "-" if ratio is None else f"{ratio:.2f}x" if ratio < 10 else f"{ratio:.0f}x"
