// The scores. Where solvers share tasks, their comparison comes first.
const percent = (value, low, high) => [html("b", {}, `${value.toFixed(1)}%`), " ", dim(`${low.toFixed(1)}–${high.toFixed(1)}`)];
const estimate = (scores, pass, kind = "task") =>
  scores ? percent(scores[pass][kind], ...scores.intervals[pass][kind]) : dim("not scored");
const signed = points => `${points > 0 ? "+" : points < 0 ? "−" : ""}${Math.abs(points).toFixed(1)}`;

// Each cell carries its heading, which a narrow window shows beside it.
function figuresTable(id, headings, lines) {
  const cell = (content, n) => html("td", {"data-heading": headings[n]}, html("span", {}, content));
  return html("table", {id, class: "figures"},
    html("thead", {}, html("tr", {}, headings.map(heading => html("th", {}, heading)))),
    html("tbody", {}, lines.map(cells => html("tr", {}, cells.map(cell)))));
}

const folded = (summary, ...content) => html("details", {}, html("summary", {}, summary), content);

function comparisonsTable(comparisons) {
  const only = (winner, loser, ids) => ids.length
    ? filterLink({[`outcome:${winner.name}`]: "solved", [`outcome:${loser.name}`]: "not solved"},
      counted(ids.length, "task"), () => byId("tasks").scrollIntoView({block: "nearest"}))
    : "none";
  const headings = ["A against B", "tasks", "pass@2 of A", "pass@2 of B", "A − B, in points", "the gap is", "only A solves", "only B solves"];
  return figuresTable("comparisons", headings, comparisons.map(found => {
    const [a, b] = found.sources.map(number => sources[number]), {value, low, high} = found.difference;
    return [
      [a.name, dim(" against "), b.name],
      [String(found.tasks), found.attempted ? " that both tried" : " that either tried; missing is wrong"],
      ...[found.a, found.b].map(each => percent(each.value, each.low, each.high)),
      [html("b", {}, signed(value)), " ", dim(`${signed(low)} to ${signed(high)}`)],
      [found.p_value < 0.05 ? "significant " : "not significant ", dim(found.p_value < 0.001 ? "p < 0.001" : `p = ${found.p_value.toFixed(3)}`)],
      ...[[a, b, found.only_a], [b, a, found.only_b]].map(([winner, loser, ids]) =>
        found.attempted ? only(winner, loser, ids) : counted(ids.length, "task")),
    ];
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

// Each as its name and then each run's value: those that differ, and those that all share.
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
  const paired = data.comparisons.filter(found => found.tasks);
  const runs = solvers.filter(source => source.settings), [differing, shared] = settingsOf(runs);
  put("scores",
    runs.length > 1 && differences(runs, differing),
    solvers.length && (paired.length ? comparisonsTable(paired) : totalsTable(solvers)),
    sources.filter(source => source.kind === "audit").map(auditSummary),
    solvers.length && html("div", {class: "controls folds"},
      paired.length && folded("Each on all its own tasks", totalsTable(solvers)),
      data.byLabel && labelsTable(data.byLabel),
      solvers.some(source => source.scores) && otherScores(solvers),
      runs.length && settingsTables(runs, differing, shared),
      solvers.some(source => source.scores) && dim(
        "A task counts if every test input is right. Ranges are 95% intervals.",
        paired.length && " A gap is significant if McNemar's p is below 0.05.",
        data.comparisons.length && !paired.length && " These share no scored task, so they cannot be compared.")));
}
