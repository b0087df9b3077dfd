// The scores. Where solvers share tasks, their comparison comes first.
const PAIRS_IN_VIEW = 3;
const percent = (value, low, high) => [html("b", {}, `${value.toFixed(1)}%`), " ", dim(`${low.toFixed(1)}–${high.toFixed(1)}`)];
const estimate = (scores, pass, kind = "task") =>
  scores ? percent(scores[pass][kind], ...scores.intervals[pass][kind]) : dim("not scored");
const signed = points => `${points > 0 ? "+" : points < 0 ? "−" : ""}${Math.abs(points).toFixed(1)}`;

// A table's headings and lines. Each cell carries its heading, which a narrow window shows beside it.
function figuresPart(headings, lines) {
  const cell = (content, n) => html("td", {"data-heading": headings[n]}, html("span", {}, content));
  return html("tbody", {},
    html("tr", {class: "headings"}, headings.map(heading => html("th", {scope: "col"}, heading))),
    lines.map(cells => html("tr", {}, cells.map(cell))));
}

const figuresTable = (id, headings, lines) => html("table", {id, class: "figures"}, figuresPart(headings, lines));

const folded = (summary, ...content) => html("details", {}, html("summary", {}, summary), content);

function comparisonLine(found) {
  const [a, b] = found.sources.map(number => sources[number]), {value, low, high} = found.difference;
  const countLink = (count, only) => count
    ? filterLink({compared: String(data.comparisons.indexOf(found)), only}, counted(count, "task"), () => byId("tasks").scrollIntoView({block: "nearest"}))
    : "none";
  return [
    [countLink(found.tasks), found.attempted ? " that both tried" : " that either tried"],
    ...[found.a, found.b].map(each => percent(each.value, each.low, each.high)),
    [html("b", {}, signed(value)), " ", dim(`${signed(low)} to ${signed(high)}`)],
    [found.p_value < 0.05 ? "significant " : "not significant ", dim(found.p_value < 0.001 ? "p < 0.001" : `p = ${found.p_value.toFixed(3)}`)],
    countLink(found.only_a.length, a.name),
    countLink(found.only_b.length, b.name),
  ];
}

// Each two solvers get their own headings. `pairs` holds the two numbers of each, as text.
function comparisonsTable(id, pairs) {
  return html("table", {id, class: "figures"}, pairs.map(pair => {
    const lines = data.comparisons.filter(found => String(found.sources) === pair), [a, b] = lines[0].sources.map(number => sources[number].name);
    return figuresPart(["pass@2 on", a, b, "gap in points", "the gap is", `only ${a} solves`, `only ${b} solves`], lines.map(comparisonLine));
  }));
}

function totalsTable(solvers) {
  const tasks = ({tasks, scores}) => scores && scores.tasks < tasks ? `${scores.tasks} scored of ${tasks}` : String(tasks);
  return figuresTable("totals", ["run", "model", "method", "tasks", "pass@1", "pass@2", "trained on"], solvers.map(source => [
    source.name,
    source.model,
    source.settings?.method ?? source.kind,
    tasks(source),
    estimate(source.scores, "pass@1"),
    estimate(source.scores, "pass@2"),
    source.seen === null ? dim("not recorded") : `${source.seen} of them`,
  ]));
}

function labelsTable({shared, scores}) {
  const solvers = sources.filter(source => source.scores);
  const cell = found => found && [estimate(found, "pass@2"), dim(` of ${found.tasks}`)];
  const whose = solvers.length < 2 ? "" : shared ? `, on the ${counted(shared, "task")} that all share` : ", each on its own tasks";
  return folded(`pass@2 by label${whose}`, figuresTable("labels", ["label", ...solvers.map(source => source.name)],
    scores.sort(([a], [b]) => naturally(a, b)).map(([name, found]) =>
      [filterLink({label: name}, name), ...solvers.map(source => cell(found[source.number]))])));
}

function otherScores(solvers) {
  const cell = ({scores}, pass, kind) => [estimate(scores, pass, kind), scores && dim(` on ${counted(scores.tasks, "task")}`)];
  const lines = ["pass@1", "pass@2"].flatMap(pass => ["fractional", "pair"].map(kind =>
    [`${pass}, ${kind}`, ...solvers.map(source => cell(source, pass, kind))]));
  return folded("Other scores", figuresTable("other", ["", ...solvers.map(source => source.name)], lines));
}

// The settings that differ, and those that all runs share. Each is its name, followed by every run's value.
function settingsOf(runs) {
  const lines = distinct(runs.flatMap(run => Object.keys(run.settings)))
    .map(name => [name, ...runs.map(run => String(run.settings[name] ?? "not set"))]);
  return [true, false].map(differs => lines.filter(([, ...values]) => distinct(values).length > 1 === differs));
}

function differences(runs, differing) {
  const named = differing.slice(0, 4).map(([name, ...values]) => [html("b", {}, name), ` (${values.join("; ")})`]);
  return html("p", {id: "differences"}, `${runs.map(run => run.name).join(", ")}: `, differing.length
    ? ["they differ in ", named.map((each, n) => [n && ", ", each]), differing.length > 4 && ` and ${differing.length - 4} more`, "."]
    : "their models and settings are the same.");
}

function settingsTables(runs, differing, shared) {
  return folded("Settings",
    differing.length && figuresTable("differing", ["these differ", ...runs.map(run => run.name)], differing),
    figuresTable("settings", [runs.length > 1 ? "these are the same" : "setting", "value"], shared.map(line => line.slice(0, 2))));
}

function auditSummary(source) {
  const counts = COLUMNS.filter(({key}) => key === `checks:${source.name}` || key === `found:${source.name}`).flatMap(column => {
    const names = rows.flatMap(column.names);
    return distinct(names).sort(naturally).map(name =>
      [" · ", filterLink({[column.key]: name}, `${name}: ${names.filter(each => each === name).length}`)]);
  });
  return html("p", {}, html("b", {}, source.name), ` is an audit of ${counted(source.tasks, "task")}`, counts);
}

function showScores() {
  const solvers = sources.filter(source => source.kind !== "audit");
  const paired = distinct(data.comparisons.filter(found => found.tasks).map(found => String(found.sources)));
  const runs = solvers.filter(source => source.settings), [differing, shared] = settingsOf(runs);
  put("scores",
    runs.length > 1 && differences(runs, differing),
    solvers.length && (paired.length ? comparisonsTable("comparisons", paired.slice(0, PAIRS_IN_VIEW)) : totalsTable(solvers)),
    solvers.map(({name, notes}) => notes.map(text => note(`${name}: ${text}`))),
    sources.filter(source => source.kind === "audit").map(auditSummary),
    solvers.length && html("div", {class: "controls folds"},
      paired.length > PAIRS_IN_VIEW && folded("More comparisons", comparisonsTable("more", paired.slice(PAIRS_IN_VIEW))),
      paired.length && folded("Each on all its own tasks", totalsTable(solvers)),
      data.byLabel && labelsTable(data.byLabel),
      solvers.some(source => source.scores) && otherScores(solvers),
      runs.length && settingsTables(runs, differing, shared),
      solvers.some(source => source.scores) && dim(
        "A task counts if every test input is right, and one that was not tried is wrong. Ranges are 95% intervals.",
        paired.length && " A gap is significant if McNemar's p is below 0.05.",
        data.comparisons.length && !paired.length && " These share no scored task, so they cannot be compared.")));
}
