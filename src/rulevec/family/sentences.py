"""Reading a rule from its sentence."""

import re
from collections.abc import Mapping, Sequence
from difflib import get_close_matches

from rulevec.errors import RulevecError
from rulevec.family.words import KINDS, Part, Rule, Word, say


def parts_by_text(words: Sequence[Word]) -> dict[str, Part]:
    """List every part by its text in lower case, except those of several colour words."""
    kinds = {kind: [word for word in words if word.kind == kind] for kind in KINDS}
    parts: list[Part] = [(s, a) for a in kinds["action"] for s in kinds["selector"]]
    parts += [(word,) for word in words if word.kind not in ("selector", "action")]
    return {say(part).lower(): part for part in parts}


def parse(sentence: str, known: Mapping[str, Part]) -> Rule:
    text = " ".join(sentence.lower().split()).rstrip(". ")
    parts = [_parse_part(part, known) for part in re.split(r",? then ", text)]
    places = [part[0].place for part in parts]
    if places != sorted(set(places)):
        raise RulevecError(
            f"{sentence!r:.200} has its parts in another order than a rule: an action on some "
            "cells, the layout, a turn, the size, the colours, each at most once"
        )
    return Rule(sum(parts, ()))


def _parse_part(text: str, known: Mapping[str, Part]) -> Part:
    if text in known:
        return known[text]
    several = [known.get(each, (None,))[-1] for each in text.split(" and ")]
    if all(word and word.kind == "colour" for word in several):
        replaced = re.findall(r"turn (\w+) into", text)
        if twice := [colour for colour in replaced if replaced.count(colour) > 1]:
            raise RulevecError(f"{text!r:.200} replaces {twice[0]} twice")
        return tuple(filter(None, several))
    said = set(text.split())
    alike = sorted(known, key=lambda other: len(said ^ set(other.split())))
    (close,) = get_close_matches(text[:200], alike[:500], n=1, cutoff=0)
    raise RulevecError(f"the family has no rule {text!r:.200}; did you mean {close!r}?")
