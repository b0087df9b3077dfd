// Words, and which of them count as one.
const WORD = /[\p{L}\p{M}\p{N}]+/gu;
const wordsIn = text => text.normalize().toLowerCase().match(WORD) ?? [];

// A name also counts by its parts, as in `AboveBelow3`.
const partsOf = name => [...wordsIn(name), ...wordsIn(name.replace(/(?<=\p{Ll})(?=\p{Lu})|(?<=\p{L}{3})(?=\d)/gu, " "))];

// What Porter's stemmer leaves apart: British spellings, comparatives, and "symmetry".
const FORMS = [
  [/(col|neighb|behavi)our/, "$1or"],
  [/^(cent|met)r(?:e(s?)|(ed|ing))$/, "$1er$2$3"],
  [/^grey/, "gray"],
  [/(?<=...)is(e[sd]?|ing|ations?)$/, "iz$1"],
  [/^(small|long|short|tall|high|low|near|dark|light|thick|few|narrow)(er|est)$/, "$1"],
  [/^(larg|wid|clos)(er|est)$/, "$1e"],
  [/^(big|thin)[gn](er|est)$/, "$1"],
  [/^symmetr.*/, "symmetry"],
];

const stems = new Map();

function stemOf(word) {
  if (!stems.has(word)) stems.set(word, stemmer(FORMS.reduce((each, [form, plain]) => each.replace(form, plain), word)));
  return stems.get(word);
}
