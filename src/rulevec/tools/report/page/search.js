// Searching, and the selection that the search and the filters make together.
const namesOf = row => hasLabel(row) ? row.labels : [];
const textOf = row => [row.rule.words, row.words].filter(Boolean).join(". ");

const vocabulary = onChange(() => new Map(rows.map(row =>
  [row, distinct([...[row.id, ...namesOf(row)].flatMap(partsOf), ...wordsIn(textOf(row))])])));

// A term matches any form of its word. If no task has that word, the term counts as the beginning of one.
function wordTest(term) {
  const whole = word => stemOf(word) === stemOf(term);
  return [...vocabulary().values()].some(words => words.some(whole)) ? whole : word => word.startsWith(term);
}

// The tasks that a query names in full: by `SET:ID`, by ids between commas or spaces, or by the paths of their files.
// What stands before a colon may also be a path, for a set that is not public.
function named(query) {
  const [, set, ids] = query.match(/^(?:(.*):)?([^:]*)$/), isSet = rows.some(row => row.sets.includes(set));
  const withName = name => {
    const forms = [name, name.replace(/^(.*[/\\])?(.*)\.json$/, "$2")];
    return rows.filter(row => forms.includes(row.id.toLowerCase()) && (!isSet || row.sets.includes(set)));
  };
  const whole = query ? rows.filter(row => row.id.toLowerCase() === query) : [];
  const bySpaces = ids.split(/[\s,]+/).filter(Boolean).map(withName);
  if (whole.length) return whole;
  return distinct(bySpaces.every(found => found.length) ? bySpaces.flat() : ids.split(",").flatMap(id => withName(id.trim())));
}

const search = onChange(text => {
  const query = text.trim().toLowerCase(), exact = named(query);
  const isOneId = exact[0]?.id.toLowerCase() === query;  // It may also be a word, or begin other ids.
  if (!query || (exact.length && !isOneId)) return {found: query ? exact : rows, tests: []};
  const tests = wordsIn(query).map(wordTest);
  const rank = row => row.id.toLowerCase() === query ? 3 : row.id.toLowerCase().startsWith(query) ? 2
    : Number(row.sets.includes(query) || (tests.length > 0 && tests.every(test => vocabulary().get(row).some(test))));
  return {found: rows.filter(rank).sort((a, b) => rank(b) - rank(a)), tests};
});

// Why a task matches, if not by its id.
function reasons(row, tests) {
  const labels = namesOf(row).filter(name => partsOf(name).some(word => tests.some(test => test(word))));
  const words = present(snippet(textOf(row), tests));
  return present([labels.length && ["label: ", html("mark", {}, labels.join(", ")), words.length && " · "], words]);
}

// An excerpt of a description around the first match of each term, with the matches marked.
function snippet(text, tests) {
  const words = [...text.matchAll(WORD)], hits = words.map(([word]) => tests.some(test => test(word.toLowerCase())));
  const firsts = tests.map(test => words.findIndex(([word]) => test(word.toLowerCase()))).filter(n => n >= 0);
  const kept = n => n < words.length && firsts.some(first => n >= first - 5 && n <= first + 8);
  return words.map((word, n) => kept(n) && [
    n > 0 && !kept(n - 1) && "… ",
    hits[n] ? html("mark", {}, word[0]) : word[0],
    text.slice(word.index + word[0].length, words[n + 1]?.index),
    n + 1 < words.length && !firsts.some(first => first + 8 > n) && "…",
  ]);
}

// The tasks that the table lists and the map lights. It is the same object until they change.
const selectionAt = onChange(hash => {
  const view = new URLSearchParams(hash.slice(1)), map = currentMap();
  const {found, tests} = search(view.get("q") ?? ""), active = present([comparisonFilter(view), filters(view, map)]);
  const listed = sorted(found.filter(row => active.every(({test}) => test(row))), view.get("sort"), map);
  const hidden = found === rows ? 0 : found.length - listed.length;
  return {listed, members: new Set(listed), tests, map, active, hidden, narrowed: found !== rows || active.length > 0};
});
const NOT_OF_THE_SELECTION = {task: null, row: null, colour: null, hide: null, room: null};
const selection = () => selectionAt(address(NOT_OF_THE_SELECTION));

function startSearch() {
  byId("search").oninput = ({target: {value}}) => {
    const exact = named(value.trim().toLowerCase());
    go({q: value, ...value.trim() && exact.length && {task: (exact.includes(openRow()) ? openRow() : exact[0]).key}}, {field: "q"});
  };
  byId("search").onkeydown = ({key}) => {
    if (key === "Enter" && selection().listed.length) openTask(selection().listed[0]);
  };
}
