// Sorts the lists of trades, places the meanings of terms, and lays the page out for paper.
function sortKey(cell) {
  const text = cell.firstChild?.textContent ?? "";
  const number = Number(text.replace(/[,%?]/g, ""));
  return text === "-" ? null : Number.isNaN(number) ? text : number;
}

function sortBy(header) {
  const body = header.closest("table").tBodies[0];
  const sign = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of header.parentNode.cells) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const rows = [...body.rows].map((row) => [sortKey(row.cells[header.cellIndex]), row]);
  rows.sort(([a], [b]) =>
    a === null || b === null ? (a === null) - (b === null) : sign * ((a > b) - (a < b)),
  );
  body.replaceChildren(...rows.map(([, row]) => row));
  body.closest(".scroll").scrollTop = 0;
}

function showTrade(row) {
  const [opened, closed] = [0, 1].map((column) => instant(sortKey(row.cells[column])));
  const margin = Math.max((closed - opened) / 2, (whole[1] - whole[0]) / 400, 1000);
  show([opened - margin, closed + margin]);
  row.closest("details")?.querySelector("figure")?.scrollIntoView({ block: "nearest" });
}

for (const list of document.querySelectorAll(".trades")) {
  for (const cell of list.querySelectorAll("tbody th")) {
    const button = Object.assign(document.createElement("button"), { type: "button" });
    button.append(...cell.childNodes);
    cell.append(button);
  }
  list.addEventListener("click", ({ target }) => {
    if (target.matches(".sort")) sortBy(target.parentNode);
    else if (target.matches("tbody button")) showTrade(target.closest("tr"));
  });
}

// The browser opens a meaning in the middle of the window. Move it beside its term.
main.addEventListener("click", ({ target }) => {
  if (!target.matches(".term")) return;
  const { left, top, bottom } = target.getBoundingClientRect();
  const below = bottom < innerHeight / 2;
  Object.assign(target.popoverTargetElement.style, {
    margin: 0,
    left: `${Math.max(8, Math.min(left, main.parentNode.clientWidth - 380))}px`,
    top: below ? `${bottom + 6}px` : "auto",
    bottom: below ? "auto" : `${innerHeight - top + 6}px`,
  });
});

function layOut(which = plots) {
  const printing = main.classList.contains("printing");
  for (const box of document.querySelectorAll(".scroll")) {
    const table = box.firstElementChild;
    table.style.zoom = "";
    box.classList.toggle("overflows", table.offsetWidth > box.clientWidth + 1);
    if (printing && box.matches(".overflows")) {
      table.style.zoom = (0.98 * box.clientWidth) / table.offsetWidth;
    }
  }
  which.forEach(draw);
}

let unfolded = [];
function forPaper(printing) {
  if (main.classList.contains("printing") === printing) return;
  if (printing) unfolded = [...document.querySelectorAll("details:not([open])")];
  for (const details of unfolded) details.open = printing;
  main.classList.toggle("printing", printing);
  layOut();
}

let width = main.clientWidth;
addEventListener("resize", () => {
  if (width !== main.clientWidth && !main.matches(".printing")) layOut();
  width = main.clientWidth;
});
addEventListener("beforeprint", () => forPaper(true));
addEventListener("afterprint", () => forPaper(false));
matchMedia("print").addEventListener("change", ({ matches }) => forPaper(matches));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => layOut());
document.addEventListener(
  "toggle",
  ({ target }) => target.open && layOut([...target.querySelectorAll(".plot")]),
  true,
);
layOut();
