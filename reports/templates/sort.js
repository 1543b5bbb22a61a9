for (const table of document.querySelectorAll("table.sortable")) {
  const headers = [...table.querySelectorAll("thead tr:last-child th")];
  headers.forEach((header, column) => {
    const sort = () => {
      const direction = header.ariaSort === "ascending" ? -1 : 1;
      headers.forEach((other) => other.removeAttribute("aria-sort"));
      header.ariaSort = direction > 0 ? "ascending" : "descending";
      const text = (row) => row.cells[column].textContent;
      const value = (row) => parseFloat(text(row).replace(/[<,]/g, ""));
      // Cells without a number go last in both directions.
      const compare = header.classList.contains("text")
        ? (a, b) => direction * text(a).localeCompare(text(b), "en", { numeric: true })
        : (a, b) => isNaN(value(a)) - isNaN(value(b)) || direction * (value(a) - value(b)) || 0;
      table.tBodies[0].append(...[...table.tBodies[0].rows].sort(compare));
    };
    header.tabIndex = 0;
    header.addEventListener("click", sort);
    header.addEventListener("keydown", (event) => event.key === "Enter" && sort());
  });
}
