// Draws each figure for the theme, the width and the period that are in force.
const main = document.querySelector("main");
const series = JSON.parse(document.getElementById("series").textContent);
const figures = JSON.parse(document.getElementById("figures").textContent, (_, value) =>
  typeof value?.series === "number" ? series[value.series] : value,
);
const plots = [...document.querySelectorAll(".plot")];
const touch = matchMedia("(pointer: coarse)").matches;
const DAY = 86400000;
let period = null; // the first and last instant shown, or null for all

// Times have no zone. Reading them all as UTC keeps them as they were written.
const instant = (text) =>
  Date.parse(text.length > 10 ? `${text.replace(" ", "T").replace(/T\d\d$/, "$&:00")}Z` : text);
const label = (time) => new Date(time).toISOString().slice(0, -1);
const parsed = new WeakMap();
function instants(texts) {
  if (!parsed.has(texts)) parsed.set(texts, texts.map(instant));
  return parsed.get(texts);
}
const figureOf = (plot) => figures[plot.dataset.figure];
const isDated = (figure) => figure.layout?.xaxis?.type === "date";
function spanOf(dated) {
  let [first, last] = [Infinity, -Infinity];
  for (const { x } of dated.flatMap((figure) => figure.data)) {
    for (const time of instants(x)) [first, last] = [Math.min(first, time), Math.max(last, time)];
  }
  return [first, last];
}

// Growth from the last close before the period, as `Report.between` counts it.
function rebased(trace) {
  const { x, y } = trace.meta.base ?? trace;
  const base = y[instants(x).findLastIndex((time) => time < period[0])];
  return base > 0 ? { ...trace, y: trace.y.map((v) => (v === null ? v : v / base)) } : trace;
}

// The range of an axis that holds the period's values, and the lines that run through it.
function fitted(traces, axis) {
  let [low, high] = axis.rangemode === "tozero" ? [0, 0] : [Infinity, -Infinity];
  for (const { x, y, line } of traces) {
    const times = instants(x);
    const joined = line?.shape === "hv" || (line && !y.includes(null));
    times.forEach((time, row) => {
      const next = joined && row + 1 < times.length ? times[row + 1] : time;
      const reaches = Math.max(time, next) >= period[0] && Math.min(time, next) <= period[1];
      if (y[row] === null || !reaches) return;
      [low, high] = [Math.min(low, y[row]), Math.max(high, y[row])];
    });
  }
  if (!(low <= high)) return {};
  if (axis.type === "log") [low, high] = [Math.log10(low), Math.log10(high)];
  const margin = (high - low) * 0.06 || Math.abs(high) * 0.01 || 0.01;
  return { range: [low - margin, high + margin], autorange: false };
}

function theme() {
  const colour = (name) => getComputedStyle(main).getPropertyValue(`--${name}`).trim();
  const axis = { automargin: true, gridcolor: colour("rule"), zerolinecolor: colour("axis") };
  return {
    layout: {
      font: { family: "system-ui, sans-serif", size: 12, color: colour("ink") },
      paper_bgcolor: colour("paper"),
      plot_bgcolor: colour("paper"),
      margin: { l: 40, r: 16, t: 10, b: 28 },
      hoverlabel: { namelength: 40 },
      showlegend: false,
      xaxis: axis,
      yaxis: axis,
    },
  };
}

function draw(plot) {
  if (plot.closest("details:not([open])")) return;
  const figure = figureOf(plot);
  const layout = { height: 380, ...structuredClone(figure.layout), template: theme() };
  let data = figure.data.map((trace) => ({ ...trace, visible: !plot.off?.has(trace.name) }));
  if (isDated(figure)) {
    if (period) data = data.map((trace) => (trace.meta?.rebase ? rebased(trace) : trace));
    const shown = period ?? spanOf([figure]);
    if (shown[0] < shown[1]) layout.xaxis.range = shown.map(label);
    for (const name of new Set(data.map((trace) => trace.yaxis ?? "y"))) {
      const key = name.replace("y", "yaxis");
      const own = data.filter((trace) => trace.visible && (trace.yaxis ?? "y") === name);
      const range = period && fitted(own, layout[key] ?? {});
      layout[key] = { ...layout[key], fixedrange: true, ...range };
    }
  }
  plot.style.height = `${layout.height}px`;
  // On a touch screen a drag must scroll the page. The period picker zooms there.
  Object.assign(layout, { width: plot.clientWidth, dragmode: touch ? false : "zoom" });
  const isNew = !plot.data;
  Plotly.react(plot, data, layout, { displayModeBar: false, doubleClick: "autosize" });
  if (isNew && isDated(figure)) {
    plot.on("plotly_relayout", (change) => {
      if (change["xaxis.autorange"]) show(null);
      else if (change["xaxis.range[0]"] || change["xaxis.range"]) {
        show(plot.layout.xaxis.range.map(instant));
      }
    });
  }
}

const whole = spanOf(figures.filter(isDated));
const pickers = [...document.querySelectorAll(".period")].filter(() => whole[0] <= whole[1]);
const days = (first, last) => [instant(first), instant(last) + DAY - 1];

function show(chosen) {
  period = chosen && [Math.max(chosen[0], whole[0]), Math.min(chosen[1], whole[1])];
  if (period && !(period[0] < period[1])) period = null;
  const [first, last] = (period ?? whole).map((time) => label(time).slice(0, 10));
  const year = days(`${first.slice(0, 4)}-01-01`, `${first.slice(0, 4)}-12-31`);
  const isYear = period && chosen[0] === year[0] && chosen[1] === year[1];
  for (const picker of pickers) {
    picker.querySelector("select").value = isYear ? first.slice(0, 4) : period ? "chosen" : "";
    picker.querySelectorAll("input").forEach((input, end) => {
      if (input !== document.activeElement) input.value = end ? last : first;
    });
  }
  plots.filter((plot) => plot.data && isDated(figureOf(plot))).forEach(draw);
}

for (const picker of pickers) {
  const [select, from, to] = picker.querySelectorAll("select, input");
  const [first, last] = whole.map((time) => new Date(time).getUTCFullYear());
  select.append(new Option("Whole span", ""));
  select.append(Object.assign(new Option("Chosen dates", "chosen"), { disabled: true }));
  for (let year = first; year <= last; year++) select.append(new Option(year, year));
  select.onchange = () =>
    show(select.value ? days(`${select.value}-01-01`, `${select.value}-12-31`) : null);
  from.onchange = to.onchange = () => {
    if (from.value && to.value && from.value <= to.value) show(days(from.value, to.value));
  };
}

for (const figure of document.querySelectorAll("figure")) {
  const plot = figure.querySelector(".plot");
  figure.querySelectorAll(".legend button").forEach((button, position) => {
    button.onclick = () => {
      const lines = figureOf(plot).data.filter((trace) => "name" in trace && trace.line);
      const name = [...new Set(lines.map((trace) => trace.name))][position];
      plot.off ??= new Set();
      const visible = plot.off.delete(name);
      if (!visible) plot.off.add(name);
      button.setAttribute("aria-pressed", visible);
      draw(plot);
    };
  });
}
if (pickers.length) show(null);
