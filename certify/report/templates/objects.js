"use strict";
// The table of all objects. Only one page of rows is in the document, so its size does not matter.
const PAGE = 25;
const byId = (id) => document.getElementById(id);
const columns = JSON.parse(byId("object-columns").textContent);
const everyRow = columns[0].rows.map((_, row) => row);
let shown = everyRow, start = 0, sortedBy = null, direction = 1;

function element(parent, tag, text = "") {
  return Object.assign(parent.appendChild(document.createElement(tag)), { textContent: text });
}

// `far=no` matches one column exactly. Any other word matches a part of any cell.
function matcher(word) {
  const named = columns.find((column) => word.startsWith(column.name.toLowerCase() + "="));
  const matches = (value) => (named ? value === word.slice(named.name.length + 1) : value.includes(word));
  const tests = (named ? [named] : columns).map((column) => [
    column.rows, column.values.map((value) => matches(value.toLowerCase())),
  ]);
  return (row) => tests.some(([rows, matching]) => matching[rows[row]]);
}

function select() {
  // Messages name an object as "a.jpg, car at (12, 34)", which can be pasted as it is.
  const words = byId("object-search").value.toLowerCase().replace(" at (", " ").split(/[\s,()]+/);
  const matchers = words.filter(Boolean).map(matcher);
  shown = everyRow.filter((row) => matchers.every((matches) => matches(row)));
  if (sortedBy) shown.sort((a, b) => direction * (sortedBy.rows[a] - sortedBy.rows[b]));
  showFrom(0);
}

function showFrom(first) {
  start = first;
  const body = byId("object-rows"), rows = shown.slice(start, start + PAGE);
  body.replaceChildren();
  for (const row of rows) {
    const line = element(body, "tr");
    for (const column of columns) {
      const cell = element(line, "td", column.values[column.rows[row]]);
      if (["far", "close", "over", "anywhere"].includes(column.name)) cell.className = cell.textContent;
    }
  }
  byId("object-count").textContent = rows.length
    ? `${start + 1} to ${start + rows.length} of ${shown.length}`
    : "No object matches.";
  byId("object-previous").disabled = start === 0;
  byId("object-next").disabled = start + PAGE >= shown.length;
}

for (const column of columns) {
  const header = element(byId("object-headers"), "th");
  element(header, "button", column.name).addEventListener("click", () => {
    direction = sortedBy === column ? -direction : 1;
    sortedBy = column;
    for (const other of header.parentNode.children) other.removeAttribute("aria-sort");
    header.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
    select();
  });
}
byId("object-search").addEventListener("input", select);
byId("object-previous").addEventListener("click", () => showFrom(start - PAGE));
byId("object-next").addEventListener("click", () => showFrom(start + PAGE));
byId("objects").hidden = false;
select();
