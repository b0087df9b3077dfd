// The map. Faded dots lie below the open task's neighbours, and those below the selection.
const MARGIN = 16, MOST_ZOOM = 60;
const mapNode = byId("map"), mapSelection = d3.select(mapNode);
let size = [0, 0];
let dots = [];  // those that are shown: {place, points, paths, radius}

const unzoomed = place => place.map((share, axis) => MARGIN + share * (size[axis] - 2 * MARGIN));
const onScreen = place => d3.zoomTransform(mapNode).apply(unzoomed(place));

const zoom = d3.zoom()
  .scaleExtent([1, MOST_ZOOM])
  .extent(() => [[0, 0], size])
  .clickDistance(4)
  // One finger scrolls the page, and two zoom and move the map.
  .filter(event => event.touches ? event.touches.length > 1 : !event.button)
  .on("zoom", position);

function wedge(number, count) {
  const corner = n => [-Math.sin(2 * Math.PI * n / count), -Math.cos(2 * Math.PI * n / count)];
  return `M0,0L${corner(number)}A1,1 0 0 0 ${corner(number + 1)}Z`;
}

function tooltip({row, source}) {
  const result = source && resultOf(row, source);
  const outcome = result && `${source.name}: ${result.audit ? STATUSES[result.audit.status] : outcomeOf(result)}`;
  return present([row.id, outcome, hasLabel(row) && row.labels.join(", ")]).join(" · ");
}

// Points that share a dot each get a wedge of it, unless they would look and act the same.
function drawDot(points, styleOf, radius) {
  const kinds = [];
  for (const point of points) {
    const kind = kinds.find(([first]) => first.row === point.row && styleOf(first) === styleOf(point));
    if (kind) kind.push(point);
    else kinds.push([point]);
  }
  const several = kinds.length > 1;
  const paths = kinds.map((kind, n) => svg("path", {
    ...styleOf(kind[0]),
    ...several && {d: wedge(n, kinds.length)},
    "data-task": kind[0].row.key,
    onclick: () => openTask(kind[0].row),
    onpointerenter: ({target}) => target.replaceChildren(svg("title", {}, kind.map(tooltip).join("\n"))),
  }));
  return {paths, radius: radius * (several ? 1.3 : 1)};
}

const makeDots = onChange((map, colouring, only, hidden) => {
  const away = JSON.parse(hidden), shown = map.points.filter(point => !away.includes(point.source?.name));
  const {styles, groupOf} = groupsOf(colouring, map, only), styleOf = point => styles.get(groupOf(point));
  showLegend(colouring, styles, new Set(shown.map(groupOf)), only);
  const groups = map.dots.map(() => []), isFitted = point => point.source || !sources.length;
  for (const point of shown) groups[point.dot].push(point);
  const radius = Math.max(3, Math.min(6.5, Math.sqrt(size[0] * size[1] / map.dots.length) / 4));
  dots = groups.filter(points => points.length).map(points => ({
    place: map.dots[points[0].dot],
    points,
    ...drawDot(points, styleOf, points.some(isFitted) ? radius : 0.75 * radius),
  })).sort((a, b) => a.points.some(isFitted) - b.points.some(isFitted));
  return dots;
});

const dotsOf = test => dots.filter(dot => dot.points.some(point => test(point.row)));

function nearRows(row) {
  const point = row && mainPoint(row, currentMap());
  return currentMap().points.includes(point) ? point.near.map(([number]) => rows[number]) : [];
}

const layDots = onChange((all, {members, narrowed}, row) => {
  const near = narrowed ? [row, ...nearRows(row)] : [], layers = {faded: [], near: [], lit: []};
  for (const {points, paths} of all) {
    const has = test => points.some(point => test(point.row));
    layers[has(each => members.has(each)) ? "lit" : has(each => near.includes(each)) ? "near" : "faded"].push(...paths);
  }
  for (const [id, nodes] of Object.entries(layers)) byId(id).replaceChildren(...nodes);
  byId("lit").classList.toggle("matches", narrowed);
});

const placeDots = onChange((all, transform) => {
  for (const {paths, place, radius} of all) {
    const placed = `translate(${onScreen(place)}) scale(${radius})`;
    for (const path of paths) path.setAttribute("transform", placed);
  }
  byId("reset").disabled = transform.k === 1;
});

function position() {
  placeDots(dots, d3.zoomTransform(mapNode));
  const row = openRow(), own = dotsOf(each => each === row), near = nearRows(row);
  const from = own.find(dot => dot.points.includes(mainPoint(row, currentMap()))) ?? own[0];
  const line = (kind, places) => svg("polyline", {class: kind, points: places.map(onScreen).join(" ")});
  const circle = (kind, r, place) => svg("circle", {class: kind, r, transform: `translate(${onScreen(place)})`});
  const ways = own.flatMap(dot => dot.points.filter(point => point.row === row && point.path.length).slice(0, 1)
    .map(point => [...point.path, dot.place]));
  put("links", from && dotsOf(each => near.includes(each)).map(dot => line("link", [from.place, dot.place])));
  put("marks", ways.map(way => [line("way", way), circle("start", 4, way[0])]), own.map(dot => circle("ring", 12, dot.place)));
}

// Brings the given dots into view, and zooms out only as far as that needs.
function reveal(some) {
  const now = d3.zoomTransform(mapNode), inView = dot => onScreen(dot.place).every((at, axis) => at >= 0 && at <= size[axis]);
  if (!size[0] || some.every(inView)) return;
  const ranges = [0, 1].map(axis => some.map(dot => unzoomed(dot.place)[axis])).map(at => [Math.min(...at), Math.max(...at)]);
  const room = ranges.map(([low, high], axis) => (size[axis] - 2 * MARGIN) / (high - low));
  zoom.scaleTo(mapSelection, Math.min(now.k, ...room));
  zoom.translateTo(mapSelection, ...ranges.map(([low, high]) => (low + high) / 2));
}

const showWhole = () => zoom.transform(mapSelection, d3.zoomIdentity);
const revealSelection = onChange(({members, narrowed}) => narrowed && reveal(dotsOf(row => members.has(row))));
const revealTask = onChange(row => reveal(dotsOf(each => each === row)));

const showControls = onChange(map => {
  const drawnSources = distinct(present(map.points.map(point => point.source)));
  const hide = () => go({hide: [...byId("shown").querySelectorAll("input:not(:checked)")].map(box => box.value)});
  put("shown", drawnSources.length > 1 && drawnSources.map(({name}) =>
    html("label", {}, html("input", {type: "checkbox", autocomplete: "off", value: name, onchange: hide}), name)));
  put("hint", "Near dots have similar rules, and long distances mean little. ",
    map.points.some(point => point.path.length) && "The dashed line is roughly the embedding's path. ",
    !map.known && "To see the known rules too, make the report with --model.");
  showWhole();
});

function renderMap(view) {
  const map = currentMap(), colouring = currentColouring();
  byId("backbone").value = map.key;
  byId("colour").value = colouring.key;
  showControls(map);
  const boxes = [...byId("shown").querySelectorAll("input")];
  for (const box of boxes) box.checked = !view.getAll("hide").includes(box.value);
  const hidden = JSON.stringify(boxes.filter(box => !box.checked).map(box => box.value));
  layDots(makeDots(map, colouring, view.get(colouring.filter), hidden, size), selection(), selection().narrowed && openRow());
  position();
  revealSelection(selection());
  revealTask(openRow());
}

function measureMap() {
  const {width, height} = mapNode.getBoundingClientRect(), {k, x, y} = d3.zoomTransform(mapNode), [oldWidth, oldHeight] = size;
  if (!width || (width === oldWidth && height === oldHeight)) return false;
  size = [width, height];
  zoom.translateExtent([[0, 0], size]);
  zoom.transform(mapSelection, d3.zoomIdentity.translate(x * width / oldWidth || 0, y * height / oldHeight || 0).scale(k));
  return true;
}

function startMap() {
  put("backbone", maps.map(map => option(map.key, map.name)));
  byId("backbones").hidden = maps.length < 2;
  byId("backbone").onchange = ({target}) => go({map: target.value});
  byId("reset").onclick = showWhole;
  mapSelection.call(zoom);
  measureMap();
  new ResizeObserver(() => measureMap() && renderMap(state())).observe(mapNode);
}
