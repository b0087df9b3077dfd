// Grids and loss curves.
const figure = (caption, ...content) => html("figure", {}, html("figcaption", {}, caption), content);

// The [x, y] of each cell in which two grids differ, or null if their sizes do.
function differingCells(grid, other) {
  const [lines, truth] = [grid, other].map(text => text.split("|"));
  if (lines.length !== truth.length || lines[0].length !== truth[0].length) return null;
  return lines.flatMap((line, y) => [...line].flatMap((colour, x) => colour === truth[y][x] ? [] : [[x, y]]));
}

function gridPicture(grid, side, marks = []) {
  const lines = grid.split("|"), [height, width] = [lines.length, lines[0].length];
  const cell = Math.max(1, Math.min(Math.floor(side / 6), Math.floor(side / Math.max(height, width))));
  const fine = 2 * cell, gap = cell > 3 ? 1 : 0;  // drawn at twice the size, for dense screens
  const canvas = html("canvas", {
    width: width * fine, height: height * fine, style: `width:${width * cell}px`,
    role: "img", "aria-label": `${height} by ${width} grid${marks.length ? `, ${counted(marks.length, "cell")} marked` : ""}`,
  });
  const pen = canvas.getContext("2d");
  pen.fillStyle = "#555";
  pen.fillRect(0, 0, canvas.width, canvas.height);
  lines.forEach((line, y) => [...line].forEach((colour, x) => {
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

const pairPicture = ([input, output], side, marks) =>
  html("div", {class: "pair"}, gridPicture(input, side), "→", output ? gridPicture(output, side, marks) : "?");

const LEAST_LOSS = 1e-4;
const decade = loss => Math.log10(Math.max(loss, LEAST_LOSS));

// The powers of ten between which all of `curves` lie.
function lossScale(curves) {
  const decades = curves.flatMap(curve => curve.values).map(decade), low = Math.floor(Math.min(...decades));
  return [low, Math.max(low + 1, Math.ceil(Math.max(...decades)))];
}

function curvePicture({stage, steps, values}, [low, high]) {
  const [left, width, height] = [44, 170, 70];
  const y = power => 7 + height * (high - power) / (high - low);
  const line = values.map((value, n) => `${left + width * n / Math.max(1, values.length - 1)},${y(decade(value))}`);
  const every = Math.ceil((high - low) / 5);
  const ticks = Array.from({length: Math.floor((high - low) / every) + 1}, (_, n) => high - n * every).map(power => [
    svg("line", {x1: left, x2: left + width, y1: y(power), y2: y(power)}),
    svg("text", {x: left - 4, y: y(power) + 4, "text-anchor": "end"}, String(Number(`1e${power}`))),
  ]);
  return figure(
    [`${stage} stage, ${counted(steps, "step")}`, html("br", {}), `loss from ${values[0]} to ${values.at(-1)}`],
    svg("svg", {class: "curve", width: left + width + 2, height: height + 14}, ticks, svg("polyline", {points: line.join(" ")})));
}
