// The table's columns, which also define its filters, its order and its CSV.
// A column has a `number`, or else `names`: the first is shown, and a filter matches any.
const NOT_TRIED = "not tried";
const decimals = number => number.toFixed(2);

function outcomeColumns(source) {
  const outcome = {
    key: `outcome:${source.name}`,
    title: source.name,
    names: row => {
      const result = resultOf(row, source);
      return result ? distinct([outcomeOf(result), result.outcome]) : [NOT_TRIED];
    },
    text: (row, [name]) => name,
    cell: (row, name) => html("span", {"data-outcome": name}, name !== NOT_TRIED && name),
  };
  const confidence = {
    key: `confidence:${source.name}`,
    title: "confidence",
    name: `${source.name} confidence`,
    number: row => resultOf(row, source)?.confidence,
  };
  return [outcome, confidence];
}

function auditColumns(source) {
  const about = name => sources.length > 1 ? `${source.name} ${name}` : name;
  const column = (title, namesOf) => ({
    key: `${title}:${source.name}`,
    title: about(title),
    names: row => resultOf(row, source) ? namesOf(resultOf(row, source).audit) : [],
  });
  return [
    column("checks", audit => [STATUSES[audit.status]]),
    column("found", flawsOf),
    column("verdict", audit => [audit.verdict]),
  ];
}

const nearestOf = (row, map) => mainPoint(row, map)?.near[0];

const COLUMNS = [
  {key: "id", title: "task", names: row => [row.id], searched: true, cell: row => fill(taskLink(row), {tabindex: -1})},
  ...sources.flatMap(source => source.kind === "audit" ? auditColumns(source) : outcomeColumns(source)),
  {key: "familiarity", title: "familiarity", number: row => row.familiarity ?? undefined},
  {key: "set", title: "set", names: row => row.sets, cell: ({sets}) => [sets[0], sets.length > 1 && dim(` +${sets.length - 1}`)]},
  rows.some(hasLabel) && {
    key: "label",
    title: "label",
    names: row => row.labels,
    cell: (row, text) => hasLabel(row) && text,
  },
  {
    key: "nearest",
    title: "nearest",
    searched: true,
    names: (row, map) => nearestOf(row, map) ? [rows[nearestOf(row, map)[0]].id] : [],
  },
  {key: "similarity", title: "similarity", number: (row, map) => nearestOf(row, map)?.[1]},
].filter(column => column && rows.some(row => valueOf(column, row, maps[0]) !== undefined));

for (const column of COLUMNS) {
  column.name ??= column.title;
  if (column.names && !column.searched) {
    const all = rows.map(column.names), choices = distinct(all.flat()).sort(naturally);
    column.choices = choices.filter(choice => !all.every(names => names.includes(choice)));
  }
}

// What a cell says: a number, a text, or undefined.
function valueOf(column, row, map) {
  if (column.number) return column.number(row, map);
  const names = column.names(row, map);
  return names.length ? column.text?.(row, names) ?? names.join(", ") : undefined;
}

const filterKeys = column => column.number ? [`min:${column.key}`, `max:${column.key}`] : column.choices ? [column.key] : [];
const NO_FILTERS = Object.fromEntries(["q", "compared", "only", ...COLUMNS.flatMap(filterKeys)].map(key => [key, null]));

// Shows only the tasks with these values, and opens the first.
const filterLink = (values, text, afterwards) => link(() => ({...NO_FILTERS, ...values, task: null}), text, afterwards);

// Each filter in the address, in words and as a test of a row. A value that no control offers is ignored.
function filters(view, map) {
  return present(COLUMNS.map(column => {
    const [low, high] = filterKeys(column).map(key => parseFloat(view.get(key))), name = view.get(column.key);
    if (!column.number) {
      return column.choices?.includes(name) && {text: `${column.name}: ${name}`, test: row => column.names(row).includes(name)};
    }
    const shown = row => Number(column.number(row, map)?.toFixed(2));
    return [
      !isNaN(low) && {text: `${column.name} ≥ ${low}`, test: row => shown(row) >= low},
      !isNaN(high) && {text: `${column.name} ≤ ${high}`, test: row => shown(row) <= high},
    ];
  }));
}

// The tasks of one line of the comparisons or, with `only`, those of them that only this source solves.
function comparisonFilter(view) {
  const comparison = data.comparisons[parseInt(view.get("compared"))];
  if (!comparison?.tasks) return null;
  const [a, b] = comparison.sources.map(number => sources[number]), winner = [a, b].find(({name}) => name === view.get("only"));
  const tried = row => [a, b].filter(source => ["solved", "not solved"].includes(resultOf(row, source)?.outcome)).length;
  return {
    text: `tried by ${a.name} ${comparison.attempted ? "and" : "or"} ${b.name}${winner ? `, and solved by ${winner.name} alone` : ""}`,
    test: row => tried(row) >= (comparison.attempted ? 2 : 1) && (!winner || [a, b].every(source => isSolved(row, source) === (source === winner))),
  };
}

// `sort` is a column's key, with a minus for the reverse. Empty cells come last either way.
function sorted(some, sort, map) {
  const column = COLUMNS.find(({key}) => sort === key || sort === `-${key}`);
  if (!column) return some;
  const sign = sort === column.key ? 1 : -1, compare = column.number ? (a, b) => a - b : column.searched ? plainly : naturally;
  const isEmpty = value => value === undefined || value === NOT_TRIED || value === data.unlabelled;
  return some.map(row => [row, valueOf(column, row, map)])
    .sort(([, a], [, b]) => isEmpty(a) - isEmpty(b) || (isEmpty(a) ? 0 : sign * compare(a, b)))
    .map(([row]) => row);
}

// ARC's ids are hexadecimal, so runs of digits in them must not be sorted as numbers.
const isHex = id => /^[0-9a-f]{8}$/.test(id);
const plainly = (a, b) => isHex(b) - isHex(a) || (isHex(a) ? (a > b) - (a < b) : naturally(a, b));
