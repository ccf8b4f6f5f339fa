// A click on a heading sorts its table. The order is remembered, since the page may reload itself.
for (const table of document.querySelectorAll("table.sortable")) {
  const headings = [...table.tHead.rows[0].cells];
  const body = table.tBodies[0];
  const memory = `${location.pathname} ${table.closest("section").id}`;

  const sort = (heading, order) => {
    const isNumber = heading.classList.contains("number");
    const key = (row) => {
      const cell = row.cells[heading.cellIndex];
      return isNumber ? parseFloat(cell.dataset.value) : cell.textContent;
    };
    const sign = order === "ascending" ? 1 : -1;
    // Rows without a number come last in either order.
    const compare = isNumber
      ? (a, b) => isNaN(a) - isNaN(b) || sign * (a - b) || 0
      : (a, b) => sign * a.localeCompare(b, "en", { numeric: true });
    body.append(...[...body.rows].sort((a, b) => compare(key(a), key(b))));
    headings.forEach((other) => other.removeAttribute("aria-sort"));
    heading.setAttribute("aria-sort", order);
  };

  for (const heading of headings) {
    heading.querySelector("button").addEventListener("click", () => {
      const [first, second] = heading.classList.contains("number")
        ? ["descending", "ascending"]
        : ["ascending", "descending"];
      const order = heading.getAttribute("aria-sort") === first ? second : first;
      sort(heading, order);
      sessionStorage.setItem(memory, JSON.stringify([heading.textContent, order]));
    });
  }

  const [name, order] = JSON.parse(sessionStorage.getItem(memory)) ?? [];
  const remembered = headings.find((heading) => heading.textContent === name);
  if (remembered) sort(remembered, order);
}
