"""The page, in a real browser."""

import shutil

import pytest
from made_runs import (
    HOSTILE,
    KEPT_DEPLOYMENT,
    KEPT_FILE,
    cli,
    day,
    fill,
    hostile_result,
    result,
    run,
)
from made_starts import made_start

from coldwarm.results import files
from coldwarm.results.model import Result, Times
from coldwarm.timeline import parts, summary
from coldwarm.value_text import printable, seconds

PACKAGE = HOSTILE.replace(".", "")
QUIET = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    found = (shutil.which(name) for name in ("chromium", "chromium-browser", "google-chrome"))
    if not (program := next(filter(None, found), None)):
        pytest.skip("Chromium is not installed")
    with api.sync_playwright() as playwright:
        started = playwright.chromium.launch(executable_path=program, args=QUIET)
        yield started
        started.close()


@pytest.fixture
def show(browser, tmp_path):
    """Opens a source's page offline. Any request, script error or dialog fails the test."""
    trouble = []

    def open_page(source, **options):
        done = cli("report", source, "--html", path := tmp_path / "page.html")
        assert done.returncode == 0, done.stderr
        page = browser.new_context(offline=True, **options).new_page()
        page.on("request", lambda r: r.url == path.as_uri() or trouble.append(r.url))
        for event in ("console", "pageerror", "dialog"):
            page.on(event, trouble.append)
        page.goto(path.as_uri())
        return page

    yield open_page
    for context in browser.contexts:
        context.close()
    assert trouble == []


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    def night(number):
        versions = {"torch": "2.12" if number < 12 else "2.13"}
        torch = result(warm=2 if number < 12 else 3, versions=versions)
        failed = Result(id="layer/jax", status="error", reason=HOSTILE)
        jax = failed if number == 19 else result("layer/jax")
        return run(number, torch, jax, hostile_result(), labels={HOSTILE: HOSTILE})

    return fill(tmp_path_factory.mktemp("store"), map(night, range(20)))


@pytest.fixture(scope="module")
def with_timeline(tmp_path_factory):
    cold, warm = made_start(compile_s=5.4, name=PACKAGE), made_start(name=PACKAGE)
    analysis = summary.analyse([cold], [warm], made_start(sampled=True))
    command = Result(id="exec/app", verdict="hit", command=["app"], timeline=analysis.timeline)
    command.cold, command.warm = (
        Times(
            ready_s=start.ready - start.spawned,
            exit_s=start.exited - start.spawned,
            parts=parts.parts(start),
            top=top,
            peak_host_bytes=10**8,
            peak_tree_bytes=3 * 10**8,
        )
        for start, top in ((cold, analysis.cold_top), (warm, analysis.warm_top))
    )
    return fill(tmp_path_factory.mktemp("timeline"), [run(0, command)])


def test_the_waterfall_draws_cold_above_warm_and_marks_the_path(show, with_timeline):
    page = show(with_timeline)
    cold, warm = (page.locator(f"[data-start={name}]") for name in ("cold", "warm"))
    assert cold.bounding_box()["y"] < warm.bounding_box()["y"]
    row = cold.locator(".row", has_text="compiling: Net.forward")
    track, bar = (row.locator(part).bounding_box() for part in (".track", "i:not(.faint)"))
    assert (bar["x"] - track["x"]) / track["width"] == pytest.approx(0.285, abs=0.005)
    assert bar["width"] / track["width"] == pytest.approx(0.54, abs=0.005)
    beside = warm.locator(".row", has_text="weight loading")
    assert beside.locator("i").count() == beside.locator("i.faint").count() == 1
    assert "~ the program: warm_up" in warm.inner_text() and "warm_up" not in cold.inner_text()
    graph = page.locator(".graphs tr", has_text="Net.forward").locator("td").all_inner_texts()
    assert graph == ["1", "750 ms", "250 ms", "5.40 s", "1", "750 ms", "250 ms", "-"]
    assert page.locator("script").count() == 1 and page.locator("img").count() == 0


def test_the_waterfall_zooms_and_tells_what_is_under_the_pointer(show, with_timeline):
    page = show(with_timeline)
    row = page.locator("[data-start=warm] .row", has_text="import of")

    def share():
        track, bar = (row.locator(part).bounding_box() for part in (".track", "i.faint"))
        return pytest.approx(bar["width"] / track["width"], abs=0.005)

    assert share() == 0.2
    assert page.locator(".ticks span").all_inner_texts()[:3] == ["0 s", "2 s", "4 s"]
    page.get_by_label("Zoom in").click()
    assert share() == 0.4
    assert page.locator(".ticks span").all_inner_texts()[:5] == [f"{s} s" for s in range(3, 8)]
    page.get_by_text("Fit warm").click()
    assert share() == 2 / 4.6
    row.click()
    assert share() == 1 / 1.2
    page.evaluate("new Promise(requestAnimationFrame)")  # the scroll to the row hides the tip
    row.locator(".track").hover()
    assert page.get_by_role("tooltip").inner_text().splitlines() == [
        f"import of {printable(PACKAGE)}",
        "2.00 s, from 100 ms; on the critical path",
        "app.py:1",
    ]


def test_a_command_opens_on_its_parts_and_tells_the_two_memories_apart(show, with_timeline):
    page = show(with_timeline)
    assert page.locator(".bar.parts:visible").count() == page.locator(".bar:visible").count() == 2
    text = page.inner_text(".scenario")
    assert "From spawn to exit" in text
    assert "all processes, cold / warm\n300 MB" in text
    assert "largest process, cold / warm\n100 MB" in text
    assert show(KEPT_FILE).locator(".timeline").count() == 0


def test_bars_are_as_long_as_the_starts_that_they_show(show):
    page, kept = show(KEPT_FILE), files.read(KEPT_FILE)
    torch = next(each for each in kept.results if each.id == "rmsnorm/torch")
    card = page.locator(".scenario .result", has=page.get_by_role("heading", name="torch"))
    for split in ("phases", "parts"):
        cold, warm = (
            sum(piece.bounding_box()["width"] for piece in bar.locator("i").all())
            for bar in card.locator(f".bar.{split}").all()
        )
        assert cold / warm == pytest.approx(torch.cold.ready_s / torch.warm.ready_s, rel=0.02)
        page.get_by_label("kinds of work").check()
    text = page.inner_text("main")
    assert text.count("speed-up") == sum(each.verdict == "hit" for each in kept.results)
    assert seconds(torch.cold.first_run_s) in text
    assert all(seconds(shape.steady.wall_s) in text for shape in torch.shapes)
    assert all(f.advice in text for each in kept.results for f in each.findings)


def test_drills_and_routes_show_their_outcome_advice_and_recipe(show):
    page, kept = show(KEPT_DEPLOYMENT), files.read(KEPT_DEPLOYMENT)

    def card(name):
        return page.locator(".result", has=page.get_by_role("heading", name=name, exact=True))

    drills = {each.drill.name: each.drill for each in kept.results if each.drill}
    assert drills["truncated"].advice in card("truncated").inner_text()
    assert "does not heal" in card("truncated").inner_text()
    routes = {each.route.name: each for each in kept.results if each.route}
    slow, fast = (card(name).locator(".bar i").bounding_box() for name in ("bundle", "aot-direct"))
    ratio = routes["bundle"].warm.ready_s / routes["aot-direct"].warm.ready_s
    assert slow["width"] / fast["width"] == pytest.approx(ratio, rel=0.03)
    card("aot-direct").get_by_text("Recipe").click()
    assert card("aot-direct").locator("pre").inner_text() == routes["aot-direct"].route.recipe


def test_a_store_shows_its_alarms_steps_and_version_changes(show, store):
    page = show(store)
    assert "3 regressions in 2 results" in page.inner_text("#check")
    series = page.locator(".series", has_text="layer/torch")
    assert f"{day(12)}\ntorch 2.12 -> 2.13" in series.locator(".events").inner_text()
    chart = series.locator("figure", has_text="cache load + run").element_handle()
    chart.scroll_into_view_if_needed()
    box, mark = (chart.query_selector(part).bounding_box() for part in ("svg", "path.slower"))
    middle = mark["x"] + mark["width"] / 2
    assert (middle - box["x"]) / box["width"] == pytest.approx(12 / 19, abs=0.01)
    for night, value in ((11, "2 s"), (12, "3 s")):
        page.mouse.move(box["x"] + box["width"] * night / 19, box["y"] + 10)
        assert chart.query_selector("figcaption").inner_text() == f"{day(night)} 02:00 UTC\n{value}"
    page.get_by_label("Filter by name").fill("JAX")
    assert page.locator(".series:visible h4").all_inner_texts() == ["layer/jax"]


def test_names_stay_text(show, store):
    page = show(store)
    assert page.locator("script").count() == 1 and page.locator("img").count() == 0
    assert printable(HOSTILE) in page.inner_text("#findings")


CONTRAST = """() => {
  const light = (colour) => colour.match(/\\d+/g).slice(0, 3)
    .map((value, i) => (value / 255) ** 2.2 * [0.2126, 0.7152, 0.0722][i]).reduce((a, b) => a + b);
  const panel = light(getComputedStyle(document.querySelector(".panel")).backgroundColor) + 0.05;
  const texts = [...document.querySelectorAll(".panel :is(p, b, dt, h3, small, .badge)")]
    .map((element) => light(getComputedStyle(element).color) + 0.05);
  return [panel, Math.min(...texts.map((text) => Math.max(text / panel, panel / text)))];
}"""


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_it_fits_a_phone_and_can_be_read(show, store, with_timeline, scheme):
    for source in (store, with_timeline, KEPT_FILE, KEPT_DEPLOYMENT):
        page = show(source, viewport={"width": 360, "height": 740}, color_scheme=scheme)
        page.evaluate("document.querySelectorAll('details').forEach((d) => d.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        lightness, contrast = page.evaluate(CONTRAST)
        assert (lightness < 0.5) == (scheme == "dark") and contrast >= 4.5
