// Draws each figure for the view, the theme and the width, when it comes near the screen.
const touch = matchMedia("(pointer: coarse)").matches;
const MOST_MARKS = 2000; // more trades than this are a smear, and slow to draw
const isDated = (figure) => figure.layout.xaxis?.type === "date";
const escapeLabel = (name) =>
  element("p", { textContent: name }).innerHTML.replaceAll("&nbsp;", "\xa0");

// Growth from the last close before the period, as `Report.between` counts it.
function rebased(trace) {
  const { x, y } = trace.meta.base ?? trace;
  const base = y[x.findLastIndex((time) => time < view.period[0])];
  return base > 0 ? { ...trace, y: trace.y.map((v) => (v === null ? v : v / base)) } : trace;
}

// The fall of that growth from its highest point in the period.
function drawdowns({ x, y }) {
  let peak = 1;
  return y.map((value, row) =>
    x[row] < view.period[0] ? 0 : value / (peak = Math.max(peak, value)) - 1,
  );
}

// The marks of the trades that were open in the period. `joins` is the trace of their lines.
function marksInPeriod(joins, marks) {
  const rows = [...marks.x.keys()].filter((row) =>
    overlaps(joins.x[3 * row], joins.x[3 * row + 1]),
  );
  const one = (values) => rows.map((row) => values[row]);
  const three = (values) => rows.flatMap((row) => values.slice(3 * row, 3 * row + 3));
  const marker = { ...marks.marker, symbol: one(marks.marker.symbol) };
  return [
    { ...joins, x: three(joins.x), y: three(joins.y) },
    { ...marks, x: one(marks.x), y: one(marks.y), customdata: one(marks.customdata), marker },
  ];
}

// A trace's `meta.role` says how it changes with the period. It may rest on the trace before it.
function tracesInView(figure) {
  const hidden = view.hidden.map(escapeLabel);
  const traces = figure.data.filter((trace) => !hidden.includes(trace.meta?.strategy));
  traces.forEach((trace, at) => {
    const role = trace.meta?.role;
    if (role === "marks") traces.splice(at - 1, 2, ...marksInPeriod(traces[at - 1], trace));
    if (role === "growth" && view.period) traces[at] = rebased(trace);
    if (role === "drawdown" && view.period) traces[at] = { ...trace, y: drawdowns(traces[at - 1]) };
  });
  return traces;
}

// The period's values, and those of the lines that run through it.
function valuesInPeriod({ x, y, line }) {
  const isJoined = line?.shape === "hv" || (line && !y.includes(null));
  return y.filter((value, row) => {
    const next = isJoined ? (x[row + 1] ?? x[row]) : x[row];
    return value !== null && overlaps(Math.min(x[row], next), Math.max(x[row], next));
  });
}

const extent = (values) => [Math.min, Math.max].map((pick) => values.reduce((a, b) => pick(a, b)));

function axisRange(values, axis) {
  if (axis.rangemode === "tozero") values = [0, ...values];
  let [low, high] = extent(values);
  if (axis.type === "log") [low, high] = [Math.log10(low), Math.log10(high)];
  const margin = (high - low) * 0.06 || Math.abs(high) * 0.01 || 0.01;
  return [low - margin, high + margin];
}

// Fits the axes to the period. Returns the traces to draw, and a remark if any are missing.
function fitToPeriod(traces, layout) {
  const marks = traces.filter((trace) => trace.meta?.role === "marks");
  const count = marks.reduce((sum, trace) => sum + trace.x.length, 0);
  if (count > MOST_MARKS) traces = traces.filter((trace) => !/marks|joins/.test(trace.meta?.role));
  let isEmpty = true;
  for (const name of new Set(traces.map((trace) => trace.yaxis ?? "y"))) {
    const axis = (layout[name.replace("y", "yaxis")] ??= {});
    const values = traces.filter((trace) => (trace.yaxis ?? "y") === name).flatMap(valuesInPeriod);
    if (values.length) Object.assign(axis, { range: axisRange(values, axis), fixedrange: true });
    isEmpty &&= !values.length;
  }
  if (isEmpty) return [[], view.period ? "Nothing to draw in this period." : "Nothing to draw."];
  const [first, last] = view.period ? clipped(view.period) : extent(traces.flatMap(({ x }) => x));
  layout.xaxis.range = (first < last ? [first, last] : [first - DAY, last + DAY]).map(isoText);
  const remark = `Choose a shorter period to see these ${count.toLocaleString("en")} trades.`;
  return [
    traces.map((trace) => ({ ...trace, x: trace.x.map(isoText) })),
    count > MOST_MARKS ? remark : "",
  ];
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
  if (plot.isFresh || plot.closest("[hidden], details:not([open])")) return;
  plot.isFresh = true;
  const figure = contentOf(plot);
  const layout = { height: 380, ...structuredClone(figure.layout), template: theme() };
  const [traces, remark] = isDated(figure)
    ? fitToPeriod(tracesInView(figure), layout)
    : [figure.data, ""];
  plot.previousElementSibling.textContent = remark;
  plot.classList.toggle("empty", !traces.length);
  if (!traces.length) return;
  // On a touch screen a drag must scroll the page, and a tap must leave the period alone.
  Object.assign(layout, { width: plot.clientWidth, dragmode: touch ? false : "zoom" });
  const isNew = !plot.data;
  const doubleClick = isDated(figure) ? false : "autosize";
  Plotly.react(plot, traces, layout, { displayModeBar: false, showTips: false, doubleClick });
  if (isNew && isDated(figure)) {
    plot.on("plotly_relayout", (change) => {
      if (!change["xaxis.range[0]"] && !change["xaxis.range[1]"]) return;
      choose({ period: spanOf(...plot.layout.xaxis.range.map(instant)) });
    });
  }
}

// Beside each name in the legend: its return and its largest drawdown in the period.
function showLegend(legend) {
  const traces = view.period
    ? tracesInView(contentOf(legend.parentNode.querySelector(".plot")))
    : [];
  for (const button of all("button", legend)) {
    button.setAttribute("aria-pressed", !view.hidden.includes(button.value));
    const [growth, falls] = traces
      .filter((trace) => trace.meta?.strategy === escapeLabel(button.value) && !trace.fill)
      .map(({ x, y }) => y.filter((_, row) => overlaps(x[row], x[row])));
    const worst = falls?.reduce((a, b) => Math.min(a, b), 0);
    button.lastChild.textContent = growth?.length
      ? ` ${FORMATS.change(growth.at(-1) - 1)}, drawdown ${FORMATS.percent(-worst)}`
      : "";
  }
}

// Shows one instrument's panel: the chosen one, or else the first.
function showInstrument(figure) {
  const panels = all("[data-instrument]", figure);
  const name = view.instrument || panels[0].dataset.instrument;
  for (const panel of panels) panel.hidden = panel.dataset.instrument !== name;
  const isAbsent = panels.every((panel) => panel.hidden);
  figure.querySelector(".absent").textContent = isAbsent ? `It did not trade ${name}.` : "";
}

const watcher = new IntersectionObserver(
  (entries) => entries.forEach(({ target, isIntersecting }) => isIntersecting && draw(target)),
  { rootMargin: "200px" },
);

function renderCharts() {
  all(".legend").forEach(showLegend);
  all("figure:has([data-instrument])").forEach(showInstrument);
  for (const plot of all("div.plot")) {
    plot.isFresh = false;
    watcher.unobserve(plot);
    watcher.observe(plot);
  }
}

for (const button of all(".legend button")) button.onclick = () => toggleStrategy(button.value);
