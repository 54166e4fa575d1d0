const table = document.querySelector(".results");
if (table) {
  const rows = [...table.tBodies[0].rows];
  const headings = [...table.tHead.rows[0].cells];
  const collator = new Intl.Collator("en", { numeric: true });

  const sortBy = (heading, index) => {
    const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    headings.forEach((each) => each.removeAttribute("aria-sort"));
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const numeric = heading.classList.contains("number");
    const key = (row) => (numeric ? row.cells[index].dataset.value : row.cells[index].textContent);
    const order = numeric ? (a, b) => a - b : collator.compare;
    // Empty cells go last in either direction.
    rows.sort((a, b) => !key(a) - !key(b) || sign * order(key(a), key(b)));
    table.tBodies[0].append(...rows);
  };

  headings.forEach((heading, index) => {
    const button = document.createElement("button");
    button.append(...heading.childNodes);
    heading.append(button);
    heading.addEventListener("click", () => sortBy(heading, index));
  });

  document.getElementById("filter").addEventListener("input", (event) => {
    // Matched at the start of a word, so that "fused" leaves out "unfused".
    const wanted = event.target.value.toLowerCase().split(/\s+/).filter(Boolean);
    const patterns = wanted.map((word) => new RegExp("(^|[^a-z0-9])" + word.replace(/\W/g, "\\$&")));
    for (const row of rows) {
      const text = [...row.cells].map((cell) => cell.textContent).join(" ").toLowerCase();
      row.hidden = !patterns.every((pattern) => pattern.test(text));
    }
    const shown = rows.filter((row) => !row.hidden).length;
    document.getElementById("shown").value = `${shown} of ${rows.length} rows`;
  });
}
