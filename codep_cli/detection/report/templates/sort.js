const table = document.getElementById("results");
const ranked = [...table.tBodies[0].rows];

// Empty cells go last in either direction, and ties keep the order of the ranks.
function sortBy(header) {
  const turned = { ascending: "descending", descending: "ascending" };
  const order = turned[header.getAttribute("aria-sort")] ?? header.dataset.first ?? "descending";
  for (const other of header.parentElement.cells) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", order);
  const direction = order === "ascending" ? 1 : -1;
  const collator = new Intl.Collator(undefined, { numeric: true });
  const compare = (a, b) => {
    const [x, y] = [a.dataset.value, b.dataset.value];
    if (x === undefined) return direction * collator.compare(a.textContent, b.textContent);
    return x === "" || y === "" ? (x === "") - (y === "") : direction * (x - y);
  };
  const cells = ranked.map((row) => row.cells[header.cellIndex]).sort(compare);
  table.tBodies[0].append(...cells.map((cell) => cell.parentElement));
  table.parentElement.scrollTop = 0;
}

for (const header of table.tHead.rows[0].cells) {
  header.addEventListener("click", () => sortBy(header));
}
