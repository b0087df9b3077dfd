// What the dots' colours can stand for, and the legend.
const KNOWN = "known rule", GREY = "#b4bcc5";
const LEGEND_LINES = 12, LEGEND_CHARACTERS = 52;  // A longer legend gets as many columns as fit this width.
const HUES = ["#0072b2", "#e69f00", "#009e73", "#d7301f", "#8856c9", "#56c8e9", "#8c5a2b", "#f27fbf", "#222", "#a6c72b"];
const SHAPES = [
  "M0,-1A1,1 0 1 1 0,1A1,1 0 1 1 0,-1Z",
  "M-.9,-.9H.9V.9H-.9Z",
  "M0,-1.25L1.2,.9H-1.2Z",
  "M0,-1.3L1.3,0L0,1.3L-1.3,0Z",
  "M-.45,-1.2H.45V-.45H1.2V.45H.45V1.2H-.45V.45H-1.2V-.45H-.45Z",
  "M0,1.25L1.2,-.9H-1.2Z",
];
const OUTCOMES = {"solved": "#009e73", "not solved": "#e69f00", "failed": "#d7301f", "not scored": "#0072b2"};
const CHECKS = {[STATUSES.passed]: "#009e73", [STATUSES.unchecked]: "#e69f00", [STATUSES.found]: "#d7301f"};
const VERDICTS = {known: "#009e73", composed: "#a6c72b", reachable: "#0072b2", recognised: "#56c8e9", unfamiliar: "#8856c9"};
const FAMILIARITIES = {"0.0 to 0.2": "#440154", "0.2 to 0.4": "#3b528b", "0.4 to 0.6": "#21918c", "0.6 to 0.8": "#5ec962", "0.8 to 1.0": "#e5d000"};
const bandOf = value => value === null ? "not measured" : Object.keys(FAMILIARITIES)[Math.min(4, Math.floor(5 * value))];

const auditColouring = (key, nameOf, colours) => ({
  key,
  colours,
  offered: sources.some(source => source.kind === "audit"),
  names: ({row, source}) => [!source ? "public task" : source.kind === "audit" ? nameOf(resultOf(row, source).audit) : "not audited"],
});

// `names` gives a point's groups. With a `filter`, a click on the legend shows one group alone.
const COLOURINGS = [
  {
    key: "outcome",
    offered: sources.some(source => source.kind === "run" && source.scores),
    names: ({row, source}) => [source ? outcomeOf(resultOf(row, source)) : KNOWN],
    colours: OUTCOMES,
  },
  auditColouring("checks", audit => STATUSES[audit.status], CHECKS),
  auditColouring("verdict", audit => audit.verdict, VERDICTS),
  {key: "label", offered: rows.some(hasLabel), names: ({row}) => row.labels, filter: "label"},
  {key: "set", offered: true, names: ({row}) => row.sets, filter: "set"},
  {
    key: "familiarity",
    offered: rows.some(row => row.familiarity !== null),
    names: ({row}) => [bandOf(row.familiarity)],
    colours: FAMILIARITIES,
  },
  {
    key: "run",
    offered: sources.filter(source => source.kind !== "submission").length > 1,
    names: ({source}) => [source?.name ?? KNOWN],
  },
].filter(colouring => colouring.offered);

const currentColouring = () => COLOURINGS.find(({key}) => key === state().get("colour")) ?? COLOURINGS[0];

// A dot in several groups takes the colour of the selected group, `only`, or else of its largest group.
// Few colours can be told apart, so further groups differ in shape, and then in shade.
function groupsOf(colouring, map, only) {
  const sizes = new Map(), isNone = name => name === KNOWN || name === data.unlabelled;
  for (const name of map.points.flatMap(colouring.names)) sizes.set(name, (sizes.get(name) ?? 0) + 1);
  const usual = point => colouring.names(point).reduce((a, b) => colouring.key === "label" && sizes.get(b) > sizes.get(a) ? b : a);
  const names = distinct(map.points.map(usual)).sort((a, b) => isNone(a) - isNone(b) || naturally(a, b));
  const styles = new Map(distinct([...names, ...sizes.has(only) ? [only] : []]).map((name, n) => {
    if (colouring.colours || isNone(name)) return [name, {fill: colouring.colours?.[name] ?? GREY, d: SHAPES[0]}];
    const round = Math.floor(n / HUES.length), shade = Math.floor(round / SHAPES.length), hue = HUES[n % HUES.length];
    return [name, {fill: `color-mix(in srgb, ${hue} ${100 / (1 + shade)}%, #fff)`, d: SHAPES[round % SHAPES.length]}];
  }));
  return {styles, groupOf: point => colouring.names(point).includes(only) ? only : usual(point)};
}

// A click replaces the choice that was made in any legend, as only one of them is in view.
function showLegend(colouring, styles, drawnGroups, only) {
  const choices = COLUMNS.find(({key}) => key === colouring.filter)?.choices ?? [];
  const focused = byId("legend").querySelector(":focus")?.value, scrolled = byId("legend").scrollTop;
  put("legend", [...styles].filter(([name]) => drawnGroups.has(name)).map(([name, style]) => {
    const entry = [svg("svg", {class: "swatch", viewBox: "-1.4 -1.4 2.8 2.8"}, svg("path", style)), name];
    const onclick = () => go({label: null, set: null, [colouring.filter]: name === only ? null : name});
    const button = {class: "plain", value: name, "aria-pressed": name === only, onclick};
    return choices.includes(name) ? html("button", button, entry) : html("span", {}, entry);
  }));
  const widths = [...byId("legend").children].map(entry => entry.textContent.length + 4);
  const columns = Math.min(Math.ceil(widths.length / LEGEND_LINES), Math.floor(LEGEND_CHARACTERS / Math.max(...widths)));
  byId("legend").style.setProperty("--columns", columns || 1);
  byId("legend").scrollTop = scrolled;
  showRestOfLegend();
  [...byId("legend").children].find(entry => focused && entry.value === focused)?.focus();
}

// Scroll bars are often invisible, so a button says how many entries are out of view, and leads to them.
function showRestOfLegend() {
  const legend = byId("legend"), {top, bottom} = legend.getBoundingClientRect();
  const boxes = [...legend.children].map(entry => entry.getBoundingClientRect());
  const above = boxes.filter(box => box.top < top - 1).length, below = boxes.filter(box => box.bottom > bottom + 1).length;
  put("rest", below ? `▼ ${below} more` : `▲ ${above} more`);
  byId("rest").style.visibility = above + below ? "visible" : "hidden";
  byId("rest").onclick = () => legend.scrollBy(0, below ? legend.clientHeight - 20 : -legend.scrollTop);
}

function startLegend() {
  byId("legend").onscroll = showRestOfLegend;
  put("colour", COLOURINGS.map(({key}) => option(key)));
  byId("colouring").hidden = COLOURINGS.length < 2;
  byId("colour").onchange = ({target}) => go({colour: target.value});
}
