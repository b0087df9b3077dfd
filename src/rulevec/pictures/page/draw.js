// Tables, grids and curves. Every string from the data becomes a text node, never markup.
const data = JSON.parse(document.getElementById("data").textContent);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat(Infinity).filter(Boolean));
  return node;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const byId = id => document.getElementById(id);
const put = (id, ...children) => byId(id).replaceChildren(...children.flat(Infinity).filter(Boolean));

function scoresSection() {
  const estimate = (scores, pass, kind) => {
    if (!scores) return html("span", {class: "dim"}, "not scored");
    const [low, high] = scores.intervals[pass][kind].map(value => value.toFixed(1));
    return [html("b", {}, `${scores[pass][kind].toFixed(1)}% `), html("span", {class: "dim"}, `${low}–${high}`)];
  };
  const columns = [
    ["run", run => run.name],
    ["model", run => run.model],
    ["method", run => run.settings.method],
    ["tasks", run => String(run.tasks)],
    ["pass@1", run => estimate(run.scores, "pass@1", "task")],
    ["pass@2", run => estimate(run.scores, "pass@2", "task")],
    ["trained on", run => run.seen === null ? "not recorded" : `${run.seen} of them`],
  ];
  const shared = data.runs.find(run => run.shared);
  if (shared) {
    columns.push([`pass@2, ${shared.shared.tasks} tasks in common`, run => estimate(run.shared, "pass@2", "task")]);
  }
  const table = (headings, rows) => html("table", {},
    html("thead", {}, html("tr", {}, headings.map(heading => html("th", {}, heading)))),
    html("tbody", {}, rows));
  const row = (cells, kind = "") => html("tr", {class: kind}, cells.map(cell => html("td", {}, cell)));
  const further = ["pass@1", "pass@2"].flatMap(pass => ["fractional", "pair"].map(kind =>
    row([`${pass}, ${kind}`, ...data.runs.map(run => estimate(run.scores, pass, kind))])));
  const settings = Object.keys(data.runs[0].settings).map(name => {
    const values = data.runs.map(run => String(run.settings[name]));
    return row([name, ...values], new Set(values).size > 1 ? "differs" : "");
  });
  return [
    table(columns.map(([heading]) => heading), data.runs.map(run => row(columns.map(([, cell]) => cell(run))))),
    html("details", {},
      html("summary", {}, "Tasks with every test input right, and 95% intervals. Open for the other scores and the settings."),
      table(["", ...data.runs.map(run => run.name)], [further, settings])),
  ];
}

function wrongCells(grid, answer) {
  const [rows, truth] = [grid, answer].map(text => text.split("|"));
  if (rows.length !== truth.length || rows[0].length !== truth[0].length) return null;
  return rows.flatMap((line, y) => [...line].flatMap((colour, x) => colour === truth[y][x] ? [] : [[x, y]]));
}

function gridPicture(grid, side, marks = []) {
  const rows = grid.split("|"), [height, width] = [rows.length, rows[0].length];
  const cell = Math.max(1, Math.min(Math.floor(side / 6), Math.floor(side / Math.max(height, width))));
  const fine = 2 * cell, gap = cell > 3 ? 1 : 0;  // drawn at twice the size, for dense screens
  const canvas = html("canvas", {
    width: width * fine, height: height * fine, style: `width:${width * cell}px`,
    role: "img", "aria-label": `${height} by ${width} grid`,
  });
  const pen = canvas.getContext("2d");
  pen.fillStyle = "#555";
  pen.fillRect(0, 0, canvas.width, canvas.height);
  rows.forEach((line, y) => [...line].forEach((colour, x) => {
    pen.fillStyle = data.palette[colour];
    pen.fillRect(x * fine, y * fine, fine - gap, fine - gap);
  }));
  for (const [colour, radius] of [["#000", 0.36], ["#fff", 0.24]]) {
    pen.fillStyle = colour;
    for (const [x, y] of marks) {
      pen.beginPath();
      pen.arc((x + 0.5) * fine, (y + 0.5) * fine, radius * fine, 0, 2 * Math.PI);
      pen.fill();
    }
  }
  return canvas;
}

const figure = (caption, ...content) => html("figure", {}, html("figcaption", {}, caption), content);
const pairPicture = ([input, output], side) =>
  html("div", {class: "pair"}, gridPicture(input, side), "→", output ? gridPicture(output, side) : "?");

function attemptPicture(attempt, number, views, answer) {
  const wrong = answer ? wrongCells(attempt.grid, answer) : [];
  const fault = wrong ? `${wrong.length} wrong (dots)` : "wrong size";
  const right = attempt.grid === answer;
  const caption = [
    `attempt ${number}${answer ? ": " : ""}`,
    answer && html("b", {class: right ? "right" : "wrong"}, right ? "right" : fault),
    html("br", {}),
    `${attempt.votes} of ${views} votes, confidence ${attempt.confidence.toFixed(2)}`,
  ];
  return figure(caption, gridPicture(attempt.grid, 150, wrong ?? []));
}

function curvePicture(stage, {steps, values}, [low, high]) {
  const [left, width, height] = [44, 190, 60];
  const y = value => 6 + height * Math.log(high / Math.max(value, low)) / (Math.log(high / low) || 1);
  const line = values.map((value, n) => `${left + width * n / Math.max(1, values.length - 1)},${y(value)}`);
  const tick = value => svg("text", {x: left - 4, y: y(value) + 4, "text-anchor": "end"}, value.toPrecision(1));
  return figure(`loss in the ${stage} stage, ${steps} steps`,
    svg("svg", {class: "curve", width: left + width + 2, height: height + 14},
      tick(high), tick(low), svg("polyline", {points: line.join(" ")})));
}

function resultSection(point) {
  const tests = data.tasks[point.task].test;
  const losses = Object.values(point.losses).flatMap(curve => curve.values).map(value => Math.max(value, 1e-4));
  const verdict = point.error ? `failed: ${point.error}` : {true: "solved", false: "not solved"}[point.solved];
  return [
    html("h3", {}, `${data.runs[point.run].name} `, html("span", {class: point.solved ? "right" : "wrong"}, verdict)),
    point.seen && html("p", {class: "note"}, "The model was trained on this task, or on a part of it."),
    point.attempts.slice(0, tests.length).map((attempts, n) => html("div", {class: "row attempts"},
      attempts.map((attempt, rank) => attemptPicture(attempt, rank + 1, point.views, tests[n][1])),
      !attempts.length && html("p", {class: "dim"}, `No view drew an answer to test ${n}.`))),
    html("div", {class: "row"}, Object.entries(point.losses).map(([stage, curve]) =>
      curvePicture(stage, curve, [Math.min(...losses), Math.max(...losses)]))),
  ];
}

const wordsOf = point => point.words &&
  html("p", {class: "words"}, `“${point.words}” `, html("span", {class: "dim"}, data.credit));
