// Conveniences, which the page reads well without: zoom, a filter, and values under the pointer.
const units = {
  s: [["s", 1], ["ms", 1e-3], ["us", 1e-6], ["ns", 1e-9]],
  bytes: [["GB", 1e9], ["MB", 1e6], ["kB", 1e3], ["B", 1]],
};
const amount = (value, unit, digits = 3) => {
  const [name, scale] = units[unit].find(([, least]) => value >= least) ?? units[unit].at(-1);
  return `${Number((value / scale).toPrecision(digits))} ${name}`;
};

for (const timeline of document.querySelectorAll(".timeline")) {
  const whole = Number(timeline.dataset.ms);
  const controls = timeline.querySelector(".zoom");
  const slider = controls.querySelector("input");
  const tip = timeline.querySelector(".tip");
  let from = 0;
  let span = whole;
  const view = (middle, length) => {
    span = Math.min(whole, Math.max(length, 8));
    from = Math.min(Math.max(middle - span / 2, 0), whole - span);
    timeline.style.setProperty("--from", from);
    timeline.style.setProperty("--span", span);
    Object.assign(slider, { max: whole - span, value: from, disabled: span === whole });
    const power = 10 ** Math.floor(Math.log10(span / 5));
    const step = power * [1, 2, 5, 10].find((digit) => 5 * digit * power >= span);
    const first = Math.ceil(from / step) * step;
    timeline.style.setProperty("--tick", step);
    timeline.style.setProperty("--lead", first - from);
    for (const ticks of timeline.querySelectorAll(".ticks")) {
      ticks.replaceChildren();
      for (let at = first; at < from + 0.95 * span; at += step) {
        const tick = ticks.appendChild(document.createElement("span"));
        tick.textContent = `${at / 1000} s`;
        tick.style.setProperty("--at", at);
      }
    }
  };
  controls.hidden = false;
  for (const button of controls.querySelectorAll("button")) {
    const { factor, ms } = button.dataset;
    const zoom = () => (factor ? view(from + span / 2, span * factor) : view(ms / 2, Number(ms)));
    button.addEventListener("click", zoom);
  }
  slider.addEventListener("input", () => view(Number(slider.value) + span / 2, span));

  for (const row of timeline.querySelectorAll(".row[title]")) {
    row.dataset.tip = row.title;
    row.removeAttribute("title");
    const [at, ms] = [row.dataset.at, row.dataset.ms].map(Number);
    const tell = (x, y) => {
      tip.textContent = row.dataset.tip;
      tip.hidden = false;
      const room = document.documentElement.clientWidth - tip.offsetWidth - 4;
      tip.style.left = `${Math.max(4, Math.min(x + 12, room))}px`;
      tip.style.top = `${Math.max(4, y - tip.offsetHeight - 12)}px`;
    };
    const zoom = () => view(at + ms / 2, ms * 1.2);
    for (const name of ["pointermove", "pointerup"]) {
      row.addEventListener(name, (event) => tell(event.clientX, event.clientY));
    }
    row.addEventListener("focus", () => {
      const box = row.getBoundingClientRect();
      if (row.matches(":focus-visible")) tell(box.left, box.top);
    });
    for (const name of ["mouseleave", "blur"]) row.addEventListener(name, () => (tip.hidden = true));
    row.addEventListener("click", zoom);
    row.addEventListener("keydown", (event) => event.key === "Enter" && zoom());
    const wheel = (event) => {
      if (!event.ctrlKey) return; // which is also how a touchpad's pinch arrives
      event.preventDefault();
      const box = row.querySelector(".track").getBoundingClientRect();
      const share = Math.max(0, (event.clientX - box.left) / box.width);
      const length = Math.min(whole, span * Math.exp(event.deltaY / 200));
      view(from + share * span + (0.5 - share) * length, length);
    };
    row.addEventListener("wheel", wheel, { passive: false });
  }
  addEventListener("scroll", () => (tip.hidden = true));
}

const section = document.getElementById("history");
if (section) {
  const dates = JSON.parse(section.dataset.dates);
  const filter = section.querySelector("input");
  filter.hidden = false;
  filter.addEventListener("input", () => {
    const wanted = filter.value.toLowerCase();
    for (const series of section.querySelectorAll(".series")) {
      series.hidden = !series.querySelector("h4").textContent.toLowerCase().includes(wanted);
    }
  });

  for (const figure of section.querySelectorAll("figure")) {
    const svg = figure.querySelector("svg");
    const dot = svg.querySelector(".dot");
    const [title, value] = figure.querySelector("figcaption").children;
    const resting = [title.textContent, value.textContent, dot.getAttribute("d")];
    const show = (name, text, path) => {
      title.textContent = name;
      value.textContent = text;
      dot.setAttribute("d", path);
    };
    const follow = (event) => {
      const box = svg.getBoundingClientRect();
      const view = svg.viewBox.baseVal;
      const x = view.x + (view.width * (event.clientX - box.left)) / box.width;
      const near = [...svg.querySelectorAll("polyline")]
        .flatMap((line) => [...line.points])
        .reduce((a, b) => (Math.abs(b.x - x) < Math.abs(a.x - x) ? b : a));
      const text = amount(-near.y * figure.dataset.scale, figure.dataset.unit);
      show(dates[near.x], text, `M${near.x},${near.y}h0`);
    };
    svg.addEventListener("pointermove", follow);
    svg.addEventListener("pointerdown", follow);
    svg.addEventListener("pointerleave", () => show(...resting));
  }
}
