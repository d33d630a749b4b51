// Two conveniences, which the page reads well without: a filter, and a value under the pointer.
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

  const units = {
    s: [["s", 1], ["ms", 1e-3], ["us", 1e-6], ["ns", 1e-9]],
    bytes: [["GB", 1e9], ["MB", 1e6], ["kB", 1e3], ["B", 1]],
  };
  const amount = (value, unit) => {
    const [name, scale] = units[unit].find(([, least]) => value >= least) ?? units[unit].at(-1);
    return `${Number((value / scale).toPrecision(3))} ${name}`;
  };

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
