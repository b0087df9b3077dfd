// The view lives in the address alone. A control only changes that, and `render` follows it.
const state = () => new URLSearchParams(location.hash.slice(1));

// `changes` maps a name to a value, a list of values, or null. "" removes it too.
function address(changes, from = state()) {
  for (const [name, value] of Object.entries(changes)) {
    from.delete(name);
    for (const each of [value].flat()) if (each) from.append(name, each);
  }
  return `#${from}`;
}

let typedInto = null;

// All keystrokes in one field make one step of the history.
function go(changes, {field = null} = {}) {
  const next = address({...placeAfter(changes), ...changes});
  if (next !== `#${state()}`) {
    history[field && field === typedInto ? "replaceState" : "pushState"](null, "", next);
  }
  typedInto = field;
  render();
}

// Makes a real link, which can be copied or opened in a new tab. `changes` is a function that returns its changes to the address.
function link(changes, children, afterwards = () => {}) {
  const node = html("a", {href: address(changes())}, children);
  node.onpointerenter = node.onfocus = () => { node.href = address({row: null, ...changes()}); };
  node.onclick = event => {
    event.stopPropagation();
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(changes());
    afterwards();
  };
  return node;
}

// Fires for Back, Forward, and an address that is typed or pasted.
addEventListener("popstate", () => {
  const before = byId("title").textContent;
  typedInto = null;
  render();
  if (byId("title").textContent !== before) showTitle();
});
