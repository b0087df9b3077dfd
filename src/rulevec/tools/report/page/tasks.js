// The data, and what the address says of it.
function unpacked(base64) {
  const text = atob(base64), bytes = new Uint8Array(text.length);
  for (let n = 0; n < text.length; n++) bytes[n] = text.charCodeAt(n);
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"))).json();
}

const data = await unpacked(byId("data").textContent);
const {rows, sources, maps} = data;
const rowsByKey = new Map(rows.map(row => [row.key, row]));

sources.forEach((source, number) => { source.number = number; });
for (const map of maps) {
  map.pointsOf = new Map(rows.map(row => [row, []]));
  for (const point of map.points) {
    Object.assign(point, {row: rows[point.row], source: sources[point.source]});
    map.pointsOf.get(point.row).push(point);
  }
}

const hasMap = maps.some(map => map.points.length);
const currentMap = () => maps.find(map => map.key === state().get("map")) ?? maps[0];
const resultOf = (row, source) => row.results[source.number];
const outcomeOf = result => result.error ? "failed" : result.outcome;
const isSolved = (row, source) => resultOf(row, source)?.outcome === "solved";
const auditOf = row => Object.values(row.results).find(result => result.audit)?.audit;
const flawsOf = audit => audit.checks.filter(check => check.status === "found").map(check => check.name);
const STATUSES = {found: "needs a look", unchecked: "partly unchecked", passed: "all passed"};
const hasLabel = row => row.labels[0] !== data.unlabelled;

// The open task's row. It is undefined if the address names a task that is not here.
const openRow = () => state().has("task") ? rowsByKey.get(state().get("task")) : selection().listed[0] ?? rows[0];

// A task may have several points. Its neighbours are those of an audit's, else of a run's, else of its known rule.
// The points on `map` come first.
function mainPoint(row, map) {
  const points = [map, ...maps].map(each => each.pointsOf.get(row)).find(found => found.length) ?? [];
  return points.find(point => point.source?.kind === "audit") ?? points.find(point => point.source) ?? points[0];
}

function showTitle() {
  byId("panel").scrollTop = 0;
  byId("title").focus({preventScroll: true});
  const {top, bottom} = byId("title").getBoundingClientRect();
  if (top < 0 || bottom > innerHeight - 100 || byId("panel").getBoundingClientRect().top < 0) {
    byId("panel").scrollIntoView();
  }
}

function openTask(row) {
  go({task: row.key});
  showTitle();
}

const taskLink = row => link(() => ({task: row.key}), row.id || row.key, showTitle);

// A link from outside the table. If its task is not listed, Next leads on from the row that was left.
const asideLink = row => link(() => ({task: row.key, row: selection().members.has(row) ? null : String(placeInTable())}), row.id || row.key, showTitle);

// The open task's number in the table, from 1. For a task that is not listed, it is the row that was left, or 0.
const placeInTable = () => selection().listed.indexOf(openRow()) + 1 || parseInt(state().get("row")) || 0;

// What else must change with `changes`. The open task stays open when the table is filtered or sorted.
function placeAfter(changes) {
  if ("task" in changes) return {row: null};
  const isSameTable = address({...changes, ...NOT_OF_THE_SELECTION}) === address(NOT_OF_THE_SELECTION);
  return isSameTable ? {} : {task: openRow()?.key, row: null};
}
