// The open task: its pairs, what each source made of it, and its nearest rules.
const note = text => html("p", {class: "note"}, text);
const wordsOf = (row, lead) => row.words && html("p", {class: "words"}, lead, `“${row.words}” `, dim(data.credit));

const ruleOf = ({rule}) => rule.words && html("p", {id: "rule"}, "In words: ", html("b", {}, rule.words),
  rule.other_words && [html("br", {}), dim(`This fits too, but answers a test differently: ${rule.other_words}`)]);

function pairsSection(row) {
  if (!row.grids) {
    const remedy = row.sets[0] === "training" ? "make the report with --training" : `run: rulevec data ${row.sets[0]}`;
    return html("p", {class: "dim"}, `This task's grids were not at hand. To draw them, ${remedy}`);
  }
  const suspects = auditOf(row)?.suspects ?? [];
  const marks = n => suspects.filter(each => each.demonstration === n).flatMap(each => each.cells.map(cell => [cell.column, cell.row]));
  return [
    html("div", {class: "row"}, ["train", "test"].map(part => row.grids[part].map((pair, n) => {
      const cells = part === "train" ? marks(n) : [];
      return figure([`${part} ${n}`, cells.length && html("b", {class: "wrong"}, ": suspect (dots)")], pairPicture(pair, 120, cells));
    }))),
    row.grids.more && html("p", {class: "dim"}, `Pairs not drawn: ${row.grids.more}.`),
  ];
}

function attemptPicture(attempt, name, views, answer) {
  if (!attempt) return figure(`${name}: no grid`);
  const wrong = answer ? differingCells(attempt.grid, answer) : [], right = attempt.grid === answer;
  const judgement = right ? "right" : wrong ? `${wrong.length} wrong (dots)` : "wrong size";
  const caption = [
    name,
    answer && [": ", html("b", {class: right ? "right" : "wrong"}, judgement)],
    attempt.votes !== undefined && [html("br", {}),
      `${attempt.votes} of ${views} votes`, attempt.confidence !== null && `, confidence ${decimals(attempt.confidence)}`],
  ];
  return figure(caption, gridPicture(attempt.grid, 150, wrong ?? []));
}

function resultSection(row, source, scale) {
  const result = resultOf(row, source), outcome = outcomeOf(result);
  return [
    html("h3", {}, `${source.name} `, html("span", {"data-outcome": outcome}, outcome, result.error && `: ${result.error}`)),
    result.seen && note("The model was trained on this task, or on a part of it."),
    result.confidence !== undefined && !source.calibrated && note("With this model, confidences only rank answers."),
    result.attempts?.map((attempts, n) => html("div", {class: "row attempts"},
      attempts.map((attempt, rank) => attemptPicture(attempt, `test ${n}, attempt ${rank + 1}`, result.views, row.grids.test[n][1])),
      !attempts.length && html("p", {class: "dim"}, `There is no answer to test ${n}.`))),
    html("div", {class: "row"}, result.losses?.map(curve => curvePicture(curve, scale))),
  ];
}

function findingsSection(row, source) {
  const {audit} = resultOf(row, source), flaws = flawsOf(audit);
  return [
    html("h3", {}, `${source.name} `, html("span", {"data-status": audit.status}, STATUSES[audit.status], flaws.length && `: ${flaws.join(", ")}`)),
    audit.checks.map(({details, remedy}) => remedy && [details.map(note), html("p", {}, remedy)]),
  ];
}

const swatch = colour => html("span", {class: "swatch", style: `background:${data.palette[colour]}`});

// How the open task was made from its original, as the end of a sentence.
function changesOf({turn, colours, sameColoursThroughout}) {
  const replaced = colours.map(([old, now], n) => [n && ", ", html("span", {class: "unbroken"}, swatch(old), `${old} → `, swatch(now), String(now))]);
  const recoloured = colours.length && (sameColoursThroughout ? ["recoloured: ", replaced] : "recoloured, though not every pair alike");
  return turn || recoloured ? [turn, turn && recoloured && " and ", recoloured] : "neither turned nor recoloured";
}

function originalSection(row, copy) {
  const original = rows[copy.row], heading = html("h3", {}, "A copy of ", asideLink(original), dim(` ${original.sets[0]}`));
  if (!copy.pairs.length) return html("div", {class: "original"}, heading, pairsSection(original));
  const picture = (task, [part, n]) => figure(`${part} ${n} of ${task === row ? "this task" : original.id}`, pairPicture(task.grids[part][n], 72));
  return html("div", {class: "original"}, heading,
    html("p", {}, `This task has ${counted(copy.pairs.length, "pair")} of it, `, changesOf(copy), "."),
    copy.pairs.map(([own, other]) => html("div", {class: "beside"}, picture(original, other), picture(row, own))));
}

function auditSection(row, source) {
  const {verdict, meaning, rules, margin, reproduced: [right, all], checks, rivals} = resultOf(row, source).audit;
  const rivalPicture = rival => {
    const rule = rows.find(each => each.id === rival.nearest);
    return figure([`test ${rival.test}, by a rule near `, rule ? asideLink(rule) : rival.nearest], gridPicture(rival.grid, 150));
  };
  return [
    rivals.length && [
      html("h3", {}, "Rival answers, whose rules all fit the demonstrations"),
      html("div", {class: "row rivals"}, rivals.map(rivalPicture)),
    ],
    html("h3", {}, "Checks"),
    html("p", {class: "checks"}, checks.map(({name, status}, n) => [n && " · ", `${name}: `, html("span", {"data-status": status}, status)])),
    checks.some(check => check.status === "unchecked") && html("p", {class: "dim"}, data.unchecked),
    html("h3", {}, `Verdict: ${verdict}`),
    rules.length && html("p", {}, "Known rule: ", html("b", {}, rules.join(", then "))),
    html("p", {}, `That is, ${meaning}. The fit reproduces ${right} of ${counted(all, "demonstration")}`,
      margin !== null && `, and the margin over no rule is ${margin.toFixed(1)} bits`, "."),
  ];
}

function neighboursSection(row, map) {
  const point = mainPoint(row, map), home = maps.find(each => each.points.includes(point));
  return point?.near.length && [
    html("h3", {}, home.known ? "Nearest known rules" : "Nearest tasks", sources.length > 1 && point.source && dim(` by ${point.source.name}`)),
    point.near.map(([number, similarity, relation, looks]) => {
      const other = rows[number], smallest = other.grids?.train.reduce((a, b) => String(b).length < String(a).length ? b : a);
      const caption = [asideLink(other), ` similarity ${decimals(similarity)}`, relation && `, ${relation}`,
        dim(`${looks === null ? "" : `, looks alike ${decimals(looks)}`}, ${other.sets[0]}`)];
      return html("div", {class: "neighbour"}, figure(caption, smallest && pairPicture(smallest, 90)),
        relation !== "distant" && wordsOf(other, "This neighbour's own rule: "));
    }),
  ];
}

const showTask = onChange((row, key, map) => {
  document.title = `${row?.id ?? key} · rulevec report`;
  put("title", row?.id ?? key);
  byId("panel").scrollTop = 0;
  if (!row) return put("detail", note("This report holds no such task."));
  const own = sources.filter(source => resultOf(row, source));
  const scale = lossScale(own.flatMap(source => resultOf(row, source).losses ?? []));
  put("detail",
    html("p", {class: "dim", id: "about"}, `Set: ${row.sets.join(", ")}`, hasLabel(row) && ` · Label: ${row.labels.join(", ")}`,
      row.familiarity !== null && ` · Familiarity to ${data.familiarTo}: ${decimals(row.familiarity)}`),
    own.map(source => source.kind === "audit" && findingsSection(row, source)),
    row.originals.map(copy => originalSection(row, copy)),
    row.originals.length && html("h3", {}, "All its pairs"),
    ruleOf(row),
    wordsOf(row),
    pairsSection(row),
    own.map(source => source.kind === "audit" ? auditSection(row, source) : resultSection(row, source, scale)),
    neighboursSection(row, map));
});

// The task one step on or back. From a task that is not listed, a step back leads to the row that was left.
function beside(step) {
  const {listed, members} = selection(), index = placeInTable() - 1;
  return listed[step < 0 && !members.has(openRow()) ? index : index + step];
}

function turn(step) {
  if (!beside(step)) return;
  go({task: beside(step).key});
  if (!beside(step) || byId("panel").getBoundingClientRect().top < 0) showTitle();  // a disabled button would drop the focus
}

function renderPanel(view) {
  const {listed} = selection(), place = listed.indexOf(openRow());
  showTask(openRow(), view.get("task"), currentMap());
  put("place", place < 0 ? "not in the table" : `${place + 1} of ${listed.length}`);
  byId("previous").disabled = !beside(-1);
  byId("next").disabled = !beside(1);
}

function startPanel() {
  byId("previous").onclick = () => turn(-1);
  byId("next").onclick = () => turn(1);
}
