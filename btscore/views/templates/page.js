const figures = JSON.parse(document.getElementById("figures").textContent);
const plots = [...document.querySelectorAll(".plot")];
const axis = { automargin: true, gridcolor: "#e9ecf1", zerolinecolor: "#8a94a3" };
const template = {
  layout: {
    font: { family: "system-ui, sans-serif", size: 12, color: "#1c2430" },
    margin: { l: 40, r: 12, t: 10, b: 28 },
    hoverlabel: { namelength: 40 },
    showlegend: false,
    xaxis: axis,
    yaxis: axis,
  },
};
const touch = matchMedia("(pointer: coarse)").matches;

function draw() {
  plots.forEach((plot, index) => {
    if (plot.data || plot.closest("details:not([open])")) return;
    const { data, layout: { height = 380, ...layout } = {} } = figures[index];
    const small = plot.closest(".panels") !== null;
    plot.style.height = `${height}px`;
    // On a touch screen a drag must scroll the page, not zoom the chart.
    Plotly.newPlot(plot, data, { template, dragmode: touch ? false : "zoom", ...layout }, {
      responsive: true,
      displaylogo: false,
      showSendToCloud: false,
      displayModeBar: small || touch ? false : "hover",
      modeBarButtons: [["zoom2d", "pan2d", "resetScale2d", "toImage"]],
    });
  });
}

for (const figure of document.querySelectorAll("figure")) {
  const plot = figure.querySelector(".plot");
  figure.querySelectorAll(".legend button").forEach((button, position) => {
    button.addEventListener("click", () => {
      const visible = button.getAttribute("aria-pressed") === "false";
      const names = new Set(plot.data.filter((x) => "name" in x && x.line).map((x) => x.name));
      const name = [...names][position];
      button.setAttribute("aria-pressed", visible);
      Plotly.restyle(plot, { visible }, plot.data.flatMap((x, i) => (x.name === name ? [i] : [])));
    });
  });
}
document.addEventListener("toggle", draw, true);
draw();
