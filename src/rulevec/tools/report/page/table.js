// The table of tasks. It draws its rows a batch at a time, as they are scrolled to.
const BATCH = 100;
const drawn = new Map();  // each row's element

function filterControls(column) {
  if (column.number) {
    return filterKeys(column).map(key => html("input", {
      type: "number", step: "any", autocomplete: "off", "data-key": key,
      placeholder: key.slice(0, 3), "aria-label": `${column.name}, ${key.slice(0, 3)}`,
      oninput: ({target}) => go({[key]: target.value}, {field: key}),
    }));
  }
  return column.choices?.length && html("select", {
    autocomplete: "off", "data-key": column.key, "aria-label": `Filter by ${column.name}`,
    onchange: ({target}) => go({[column.key]: target.value}),
  }, option("", "any"), column.choices.map(choice => option(choice)));
}

function heading(column) {
  const next = () => ({[column.key]: `-${column.key}`, [`-${column.key}`]: null})[state().get("sort")];
  const sort = () => go({sort: next() === undefined ? column.key : next()});
  return html("th", {"data-column": column.key},
    html("button", {class: "plain", title: `Sort by ${column.name}`, onclick: sort}, column.title),
    html("div", {class: "filter"}, filterControls(column)));
}

function rowElements(row, {map, tests}) {
  const cells = COLUMNS.map(column => {
    const value = valueOf(column, row, map);
    const content = value !== undefined && (column.number ? decimals(value) : column.cell?.(row, value) ?? value);
    return html("td", {"data-column": column.key, title: column.number ? undefined : value}, content);
  });
  const onclick = () => openTask(row), words = tests.length ? reasons(row, tests) : [];
  drawn.set(row, html("tr", {class: "task", onclick}, cells));
  return [drawn.get(row), words.length && html("tr", {class: "snippet", onclick}, html("td", {colspan: cells.length}, words))];
}

function drawRows(count) {
  const chosen = selection();
  byId("rows").append(...present(chosen.listed.slice(drawn.size, count).map(row => rowElements(row, chosen))));
  drawn.get(openRow())?.setAttribute("aria-current", "true");
}

const listRows = onChange(({listed, narrowed, active, hidden}) => {
  drawn.clear();
  put("rows");
  byId("scroller").scrollTop = 0;
  drawRows(BATCH);
  put("count", narrowed && `${listed.length.toLocaleString("en")} of `, counted(rows.length, "task"));
  const matches = `${hidden.toLocaleString("en")} ${hidden === 1 ? "match is" : "matches are"} hidden by the filters. `;
  put("filtered", active.length && [
    hidden && html("b", {class: "note"}, matches),
    `Filters: ${active.map(({text}) => text).join("; ")}. `,
    link(() => ({...NO_FILTERS, q: state().get("q")}), "Remove them"),
  ]);
  byId("clear").hidden = !narrowed;
  byId("csv").disabled = !listed.length;
});

// Only the table scrolls, and never the page.
function scrollTableTo(element) {
  const box = byId("scroller"), top = element.offsetTop - byId("headings").offsetHeight;
  const bottom = element.offsetTop + element.offsetHeight - box.clientHeight;
  box.scrollTop = Math.min(top, Math.max(bottom, box.scrollTop));
}

const markRow = onChange(row => {
  byId("rows").querySelector("[aria-current]")?.removeAttribute("aria-current");
  drawRows(selection().listed.indexOf(row) + 1 + (drawn.has(row) ? 0 : BATCH / 4));
  if (drawn.has(row)) scrollTableTo(drawn.get(row));
});

function renderTable(view) {
  if (byId("search").value !== (view.get("q") ?? "")) byId("search").value = view.get("q") ?? "";
  for (const control of byId("headings").querySelectorAll("[data-key]")) {
    const value = view.get(control.dataset.key) ?? "";
    const fits = control.options ? [...control.options].some(each => each.value === value) : !isNaN(value);
    if (control.value !== value) control.value = fits ? value : "";
  }
  for (const cell of byId("headings").querySelectorAll("th")) {
    const {column} = cell.dataset, sort = view.get("sort");
    cell.setAttribute("aria-sort", sort === column ? "ascending" : sort === `-${column}` ? "descending" : "none");
  }
  document.body.classList.toggle("no-map", view.has("room") || !hasMap);
  byId("room").hidden = !hasMap;
  put("room", view.has("room") ? "Show the map" : "Hide the map");
  listRows(selection());
  markRow(openRow());
}

// A spreadsheet would run text that begins like a formula; a quote in front stops it.
const csvCell = value => typeof value === "string"
  ? `"${value.replace(/^(?=[=+\-@\t\r])/, "'").replaceAll('"', '""')}"` : value ?? "";

function saveCsv() {
  const {listed, map} = selection();
  const lines = [COLUMNS.map(column => column.name), ...listed.map(row => COLUMNS.map(column => valueOf(column, row, map)))];
  const text = lines.map(cells => `${cells.map(csvCell).join(",")}\r\n`).join("");
  // Excel reads UTF-8 only after a byte order mark.
  html("a", {href: URL.createObjectURL(new Blob(["\ufeff", text], {type: "text/csv"})), download: "tasks.csv"}).click();
}

function startTable() {
  put("headings", html("tr", {}, COLUMNS.map(heading)));
  byId("clear").onclick = () => {
    go(NO_FILTERS);
    byId("search").focus();
  };
  byId("room").onclick = () => go({room: state().has("room") ? null : "table"});
  byId("csv").onclick = saveCsv;
  byId("scroller").onscroll = ({target}) => {
    if (target.scrollTop + 3 * target.clientHeight > target.scrollHeight) drawRows(drawn.size + BATCH);
  };
}
