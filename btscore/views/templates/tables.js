// Tables: the rows that are in view, the lists of trades and holdings, and fitting a narrow screen.
const formatters = new Map();
function decimals(value, digits, signDisplay = "negative") {
  const key = digits + signDisplay;
  const options = { minimumFractionDigits: digits, maximumFractionDigits: digits, signDisplay };
  if (!formatters.has(key)) formatters.set(key, new Intl.NumberFormat("en", options));
  return formatters.get(key).format(value);
}
const priceDigits = (value) =>
  Math.min(20, Math.max(2, 4 - Math.floor(Math.log10(Math.abs(value) || 1))));

// By a column's `kind`. They match their namesakes in format.py.
const FORMATS = {
  time: timeText,
  count: (value) => decimals(value, 0),
  units: (value) => decimals(value, Number.isInteger(value) ? 0 : priceDigits(value)),
  price: (value) => decimals(value, priceDigits(value)),
  amount: (value) => decimals(value, 2),
  money: (value) => decimals(value, 2, "exceptZero"),
  percent: (value) => `${decimals(100 * value, 1)}%`,
  change: (value) => `${decimals(100 * value, 1, "exceptZero")}%`,
  fine_change: (value) =>
    `${decimals(100 * value, value && Math.abs(value) < 5e-5 ? 4 : 2, "exceptZero")}%`,
};

// A table follows the view if its first heading is one of these. Rows that name no strategy stay.
const ROW_TESTS = {
  Strategy: ["strategy", (name) => !view.hidden.includes(name)],
  Instrument: ["instrument", (name) => !view.instrument || name === view.instrument],
  Year: ["period", (name) => overlaps(...year(name))],
};

function filterRows(grid) {
  const [follows, isInView] = ROW_TESTS[grid.querySelector("th").textContent] ?? [];
  if (!follows) return;
  grid.dataset.follows = follows;
  for (const row of all("tbody tr", grid))
    row.hidden = !isInView(row.cells[0].firstChild?.textContent);
}

// A row whose first cell is a button.
function rowOf([first, ...rest], onclick) {
  const row = element("tr");
  row.append(element("th"), ...rest.map((text) => element("td", { textContent: text })));
  row.firstChild.append(element("button", { type: "button", textContent: first, onclick }));
  return row;
}

// In the order of the list's `rows_of`.
const instrumentsOf = (list) =>
  all("[data-instrument]", list.parentNode).map((panel) => panel.dataset.instrument);

// Shows a trade on the chart of its instrument, with some time on either side.
function showTrade(list, row) {
  const { columns, rows_of: rowsOf } = contentOf(list);
  const [opened, closed] = [columns[0].values[row], columns[1].values[row]];
  const margin = Math.max((closed - opened) / 2, (whole[1] - whole[0]) / 400, 1000);
  const names = instrumentsOf(list);
  const traded = names.filter((_, at) => rowsOf[at].includes(row));
  const instrument =
    names.length < 2 || traded.includes(view.instrument) ? view.instrument : traded[0];
  choose({ period: spanOf(opened - margin, closed + margin), instrument });
  list.parentNode.querySelector("figure").scrollIntoView();
}

function tradesInView(list) {
  const { columns, rows_of: rowsOf } = contentOf(list);
  const [opened, closed] = [columns[0].values, columns[1].values];
  const names = instrumentsOf(list);
  const own = view.instrument ? (rowsOf[names.indexOf(view.instrument)] ?? []) : [...opened.keys()];
  const rows = own.filter((row) => overlaps(opened[row], closed[row]));
  const header = list.querySelector("[aria-sort]");
  const { values } = columns[header.cellIndex];
  const sign = header.getAttribute("aria-sort") === "ascending" ? 1 : -1;
  const isLast = (row) => values[row] === null;
  return rows.sort((a, b) => isLast(a) - isLast(b) || sign * (values[a] - values[b]));
}

function showTrades(list, start = 0) {
  const size = main.clientWidth < 640 ? 5 : 15;
  const rows = tradesInView(list);
  const text = ({ values, kind, names, mark }, row) =>
    values[row] === null ? "-" : (names?.[values[row]] ?? FORMATS[kind](values[row])) + mark;
  const shown = rows.slice(start, start + size);
  const cells = (row) => contentOf(list).columns.map((column) => text(column, row));
  list
    .querySelector("tbody")
    .replaceChildren(...shown.map((row) => rowOf(cells(row), () => showTrade(list, row))));
  const [first, last, count] = [start + 1, start + shown.length, rows.length].map(FORMATS.count);
  list.querySelector(".pager span").textContent = rows.length
    ? `${first} to ${last} of ${count}`
    : "No trades";
  const [previous, next] = all(".pager button", list);
  Object.assign(previous, { disabled: start === 0, onclick: () => showTrades(list, start - size) });
  Object.assign(next, {
    disabled: start + size >= rows.length,
    onclick: () => showTrades(list, start + size),
  });
  fitTable(list);
}

function sortBy(header) {
  const wasAscending = header.getAttribute("aria-sort") === "ascending";
  for (const other of header.parentNode.cells) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", wasAscending ? "descending" : "ascending");
  showTrades(header.closest(".trades"));
}

// What was held as the period's last day closed, read from the instruments' panels.
function showHoldings(grid) {
  const end = instant(dayText((view.period ?? whole)[1])) + DAY - 1;
  const panels = all("[data-instrument]", grid.parentNode).map((panel) => ({
    name: panel.dataset.instrument,
    held: contentOf(panel.querySelector(".plot")).data.at(-1),
  }));
  const row = panels[0].held.x.findLastIndex((time) => time <= end);
  const title =
    row < 0 ? "Nothing was held yet" : `Held at the close of ${timeText(panels[0].held.x[row])}`;
  grid.querySelector("h3").textContent = title;
  const rows = panels.map(({ name, held }) => ({
    name,
    share: held.y[row],
    units: held.customdata[row] ?? 0,
  }));
  rows.sort((a, b) => Math.abs(b.share ?? 0) - Math.abs(a.share ?? 0));
  grid.querySelector("tbody").replaceChildren(
    ...rows.map(({ name, share, units }) => {
      const cells = [
        name,
        FORMATS.units(units),
        units && share !== null ? FORMATS.fine_change(share) : "-",
      ];
      return rowOf(cells, () => {
        choose({ instrument: name });
        grid.parentNode.querySelector("figure").scrollIntoView();
      });
    }),
  );
}

// A table that is too wide shrinks on paper. On a screen its rows become cards of labelled figures.
function fitTable(grid) {
  const [box, table] = all(".scroll, table", grid);
  grid.classList.remove("stacked");
  table.style.zoom = "";
  if (table.offsetWidth > box.clientWidth + 1) {
    if (main.matches(".printing")) table.style.zoom = (0.98 * box.clientWidth) / table.offsetWidth;
    else stack(grid);
  }
  // Tab stops once in a table's body and once in its head. The arrow keys do the rest.
  for (const part of all("thead, tbody", grid)) {
    all("button:not(.label *)", part).forEach((button, at) => (button.tabIndex = at ? -1 : 0));
  }
}

function stack(grid) {
  grid.classList.add("stacked");
  const headers = all("thead th", grid);
  for (const cell of all("tbody :is(th, td):not(:empty, :has(.label))", grid)) {
    const header = headers[cell.cellIndex];
    if (cell.matches("th") && header.textContent in ROW_TESTS) continue; // a name needs no label
    const label = element("span", { className: "label" });
    label.append(...(header.querySelector(".sort") ?? header).cloneNode(true).childNodes);
    cell.append(label);
  }
}

function renderTables(root = main) {
  all(".grid:not(.trades, .holdings)", root).forEach(filterRows);
  const isOpen = (grid) => !grid.closest("[hidden], details:not([open])");
  all(".holdings", root).filter(isOpen).forEach(showHoldings);
  all(".trades", root)
    .filter(isOpen)
    .forEach((list) => showTrades(list));
  all(".grid:not(.trades)", root).filter(isOpen).forEach(fitTable);
}

for (const button of all(".sort")) button.onclick = () => sortBy(button.parentNode);
main.addEventListener("keydown", (event) => {
  const step = { ArrowDown: 1, ArrowRight: 1, ArrowUp: -1, ArrowLeft: -1 }[event.key];
  const part = event.target.closest("thead, tbody");
  if (!step || !part || event.altKey) return;
  const buttons = all("button", part).filter((button) => button.offsetParent);
  buttons[buttons.indexOf(event.target) + step]?.focus();
  event.preventDefault();
});
