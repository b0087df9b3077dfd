// Making elements. Every string from the data becomes a text node, never markup.
const byId = id => document.getElementById(id);
const present = children => children.flat(Infinity).filter(Boolean);
const put = (id, ...children) => byId(id).replaceChildren(...present(children));

function fill(node, attributes, children = []) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node[name] = value;
    else if (value !== undefined) node.setAttribute(name, value);
  }
  node.append(...present(children));
  return node;
}

const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const dim = (...children) => html("span", {class: "dim"}, children);
const option = (value, text = value) => html("option", {value}, text);

const distinct = values => [...new Set(values)];
const naturally = new Intl.Collator("en", {numeric: true}).compare;
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

// Wraps `work`, which then runs only when its arguments differ from the last call's.
function onChange(work) {
  let last, result;
  return (...now) => {
    if (!last || now.some((value, n) => value !== last[n])) [last, result] = [now, work(...now)];
    return result;
  };
}
