// The map, the search and the panel of the chosen task.
const [WIDTH, HEIGHT, MARGIN] = [1000, 720, 24];
const GREY = "#c5ccd3";
const COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#6f4e9c", "#8c6d31"];
const OUTCOMES = new Map([["solved", "#009e73"], ["not solved", "#e69f00"], ["not scored", "#0072b2"]]);
const TRAINING = "training task";
const isKnown = point => point.run === undefined;
const GROUPS = {
  solved: point => isKnown(point) ? TRAINING : {true: "solved", false: "not solved", null: "not scored"}[point.solved],
  label: point => point.label ?? "no label",
  set: point => isKnown(point) ? TRAINING : data.runs[point.run].name,
};

let map, circles, chosen, view;
const hiddenRuns = new Set();
const marks = svg("g", {});

const onScreen = ({place: [x, y]}) => [
  view.x + view.zoom * (MARGIN + x * (WIDTH - 2 * MARGIN)),
  view.y + view.zoom * (MARGIN + y * (HEIGHT - 2 * MARGIN)),
];

function position() {
  for (const [point, circle] of circles) {
    const [cx, cy] = onScreen(point);
    fill(circle, {cx, cy, display: hiddenRuns.has(point.run) ? "none" : "inline"}, []);
  }
  marks.replaceChildren();
  if (!chosen?.place) return;
  const [x1, y1] = onScreen(chosen);
  for (const [other] of chosen.near) {
    const [x2, y2] = onScreen(map.points[other]);
    marks.append(svg("line", {class: "mark", x1, y1, x2, y2}));
  }
  marks.append(svg("circle", {class: "mark", cx: x1, cy: y1, r: 11}));
}

function paint() {
  const groupOf = GROUPS[byId("colour").value];
  const names = [...new Set(map.points.map(groupOf))].sort();
  const coloured = names.filter(name => name !== TRAINING && name !== "no label");
  const colours = new Map(coloured.map((name, n) => [name,
    groupOf === GROUPS.solved ? OUTCOMES.get(name)
      : coloured.length <= COLOURS.length ? COLOURS[n] : `hsl(${137.5 * n} 65% ${35 + 12 * (n % 3)}%)`]));
  const colourOf = name => colours.get(name) ?? (coloured.length ? GREY : COLOURS[0]);
  for (const [point, circle] of circles) circle.setAttribute("fill", colourOf(groupOf(point)));
  put("legend",
    names.slice(0, 30).map(name =>
      html("span", {}, html("span", {class: "swatch", style: `background:${colourOf(name)}`}), name)),
    names.length > 30 && `and ${names.length - 30} more`);
}

function link(point, text = point.id) {
  const button = html("button", {class: "link"}, text);
  button.onclick = () => choose(point);
  return button;
}

function choose(point) {
  chosen = point;
  const task = data.tasks[point.task];
  const results = data.maps.flatMap(each => each.points).filter(other => !isKnown(other) && other.task === point.task);
  put("detail",
    html("h2", {}, point.id),
    html("p", {class: "dim"}, [GROUPS.set(point), point.label].filter(Boolean).join(" · ")),
    wordsOf(point),
    task ? html("div", {class: "row"}, ["train", "test"].map(part =>
      task[part].map((pair, n) => figure(`${part} ${n}`, pairPicture(pair, 120)))))
      : html("p", {class: "dim"}, "A model keeps no grids. To draw this task, make the report with --training."),
    task?.more && html("p", {class: "dim"}, `Pairs not drawn: ${task.more}.`),
    results.map(resultSection),
    point.near && html("h3", {}, map.known ? "Nearest known rules" : "Nearest tasks"),
    point.near?.map(([number, similarity]) => {
      const other = map.points[number];
      const smallest = data.tasks[other.task]?.train.reduce((a, b) => String(b).length < String(a).length ? b : a);
      return html("div", {class: "neighbour"},
        figure([link(other), ` similarity ${similarity.toFixed(2)}`], smallest && pairPicture(smallest, 90)),
        wordsOf(other));
    }));
  position();
}

function search() {
  const query = byId("search").value.trim().toLowerCase();
  const has = text => text?.toLowerCase().includes(query);
  const exact = point => point.id.toLowerCase() === query;
  const found = map.points.filter(point => has(point.id) || has(point.label) || has(point.words))
    .sort((a, b) => exact(b) - exact(a) || has(b.id) - has(a.id) || isKnown(a) - isKnown(b));
  const lit = new Set(found), ids = new Set();
  for (const [point, circle] of circles) circle.classList.toggle("faded", !lit.has(point));
  const distinct = found.filter(point => !ids.has(point.id) && ids.add(point.id));
  put("matches", query && [`Found: ${distinct.length}`, distinct.slice(0, 12).map(point => link(point))]);
  if (query && found.length) choose(found[0]);
}

function open() {
  map = data.maps[byId("backbone").selectedIndex];
  view = {x: 0, y: 0, zoom: 1};
  const placed = map.points.filter(point => point.place).sort((a, b) => !!a.solved - !!b.solved);
  circles = new Map(placed.map(point => {
    const circle = svg("circle", {r: isKnown(point) && data.runs.length ? 5 : 6.5}, svg("title", {}, point.id));
    circle.onclick = () => choose(point);
    return [point, circle];
  }));
  put("map", [...circles.values()], marks);
  const runs = [...new Set(map.points.map(point => point.run))].filter(run => run !== undefined);
  put("shown", runs.length > 1 && runs.map(run => {
    const box = html("input", {type: "checkbox"});
    box.checked = !hiddenRuns.has(run);
    box.onchange = () => { hiddenRuns[box.checked ? "delete" : "add"](run); position(); };
    return html("label", {}, box, data.runs[run].name);
  }));
  put("hint", "Near points have similar rules (t-SNE); long distances mean little. Click one, scroll to zoom, drag to move.",
    !map.known && " To see the training tasks too, make the report with --model.");
  paint();
  const first = map.points.find(point => point.solved) ?? map.points[map.known] ?? map.points[0];
  if (first) choose(first);
  search();
}

const inMap = event => new DOMPoint(event.clientX, event.clientY).matrixTransform(byId("map").getScreenCTM().inverse());
byId("map").addEventListener("wheel", event => {
  event.preventDefault();
  const {x, y} = inMap(event);
  const zoom = Math.min(60, Math.max(1, view.zoom * 1.25 ** -Math.sign(event.deltaY))), by = zoom / view.zoom;
  view = {zoom, x: x + by * (view.x - x), y: y + by * (view.y - y)};
  position();
}, {passive: false});
let grip;
byId("map").onpointerdown = event => { grip = inMap(event); };
byId("map").onpointermove = event => {
  if (!event.buttons || !grip) return;
  const now = inMap(event);
  view = {...view, x: view.x + now.x - grip.x, y: view.y + now.y - grip.y};
  grip = now;
  position();
};
byId("map").onpointerleave = () => { grip = null; };
byId("reset").onclick = () => { view = {x: 0, y: 0, zoom: 1}; position(); };
byId("search").oninput = search;
byId("colour").onchange = paint;
byId("backbone").onchange = open;

const labelled = data.maps.some(each => each.points.some(point => point.label !== null));
const modes = [data.runs.some(run => run.scores) && "solved", labelled && "label", "set"].filter(Boolean);
put("colour", modes.map(mode => html("option", {}, mode)));
put("backbone", data.maps.map(each => html("option", {}, each.name)));
byId("backbones").hidden = data.maps.length < 2;
put("subject", data.runs.length ? "report" : `atlas of ${data.maps[0].known} known rules`);
put("scores", data.runs.length && scoresSection());
open();
