// Searching, and the selection that the search and the filters make together.
const WORD = /[\p{L}\p{M}\p{N}]+/gu;
const ENDINGS = /^(|s|es|d|.?ed|.?ing)$/;
const wordsIn = text => text.normalize().toLowerCase().match(WORD) ?? [];

// A name also counts by its parts, as in `AboveBelow3`.
const partsOf = name => [...wordsIn(name), ...wordsIn(name.replace(/(?<=\p{Ll})(?=\p{Lu})|(?<=\p{L}{3})(?=\d)/gu, " "))];

const vocabulary = onChange(() => new Map(rows.map(row => [row, distinct([
  ...[row.id, ...hasLabel(row) ? row.labels : []].flatMap(partsOf),
  ...wordsIn(row.words ?? ""),
])])));

// A term matches the word, also with an ending. If no task has that, it is still being typed, and begins a word.
function wordTest(term) {
  const whole = word => word.startsWith(term) && ENDINGS.test(word.slice(term.length));
  return [...vocabulary().values()].some(words => words.some(whole)) ? whole : word => word.startsWith(term);
}

// The tasks that `SET:ID,ID` names, as on the command line. A path may stand for a set that is not public.
function named(query) {
  const [, set, ids] = query.match(/^(.*):([^:]+)$/) ?? [];
  const isSet = rows.some(row => row.sets.includes(set)), wanted = ids?.split(",").map(id => id.trim()) ?? [];
  return rows.filter(row => wanted.includes(row.id.toLowerCase()) && (!isSet || row.sets.includes(set)));
}

const search = onChange(text => {
  const query = text.trim().toLowerCase(), exact = named(query);
  if (!query || exact.length) return {found: query ? exact : rows, tests: []};
  const tests = wordsIn(query).map(wordTest);
  const rank = row => row.id.toLowerCase() === query ? 3 : row.id.toLowerCase().startsWith(query) ? 2
    : Number(row.sets.includes(query) || (tests.length > 0 && tests.every(test => vocabulary().get(row).some(test))));
  return {found: rows.filter(rank).sort((a, b) => rank(b) - rank(a)), tests};
});

// The matching words of a description, marked, with a few words around each term's first.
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
  const {found, tests} = search(view.get("q") ?? ""), active = filters(view, map);
  const listed = sorted(found.filter(row => active.every(test => test(row))), view.get("sort"), map);
  return {listed, members: new Set(listed), tests, map, narrowed: found !== rows || active.length > 0};
});
const selection = () => selectionAt(address({task: null, colour: null, hide: null}));

function startSearch() {
  byId("search").oninput = ({target: {value}}) => {
    const exact = named(value.trim().toLowerCase());
    go({q: value, ...exact.length === 1 && {task: exact[0].key}}, {field: "q"});
  };
  byId("search").onkeydown = ({key}) => {
    if (key === "Enter" && selection().listed.length) openTask(selection().listed[0]);
  };
}
