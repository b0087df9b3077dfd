"""The search for a known rule that explains a task, as it stands or turned and recoloured.

A fit from the mean proposes the rules, by its cosine to their rows and to the sums of words. Only
the backbone's probabilities decide among them.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import combinations, islice

from rulevec.family.family import Family
from rulevec.family.proposals import Proposer
from rulevec.model.embeddings import Vectors
from rulevec.model.model import Model
from rulevec.model.neighbours import GOOD_SHARE
from rulevec.tasks.grid import COLOURS
from rulevec.tasks.roles import NO_ROLES, Roles, guess_colours, matching_colours, roles_of
from rulevec.tasks.variants import IDENTITY, SYMMETRIES, Variant
from rulevec.ttt.trials import WORD_RANK, Trial, Trials, turns

FINALISTS = 4
RECOLOURINGS = 2  # rounds in which the best rule's colours are exchanged
NEGLIGIBLE_SHARE = 0.05


class KnownRules:
    """A model's training tasks in any disguise, and the sentences of the words that it knows."""

    def __init__(self, model: Model, roles: Mapping[str, Roles]) -> None:
        """`roles` holds the colours' roles in those training tasks whose grids are known."""
        self.model, self.roles = model, roles

    def search(self, trials: Trials, hint: Vectors) -> list[Trial]:
        """Find the few best trials, best first. `hint` is the task's fitted vector."""
        budget, rows = trials.budget, self.model.known_rows.by_rule(hint)
        best = trials.screen(self.proposed(trials, hint, budget))
        if best[0].name not in rows:  # A sentence proposes the training tasks that mean the same.
            best = trials.screen([*best, *self.proposed(trials, best[0].vector, budget // 8)])
        if not trials.is_right(best[0]):
            # A rule that is nearly right may be wholly right in another disguise.
            ranks, roles = {id: rank for rank, id in enumerate(rows, 1)}, roles_of(trials.pairs)
            leaders = dict.fromkeys(each.name for each in best if each.name in rows)
            more = (t for id in leaders for t in self._disguised(id, rows[id], roles, ranks[id]))
            best = trials.screen([*best, *islice(more, budget // 5)])
            plain = [each for each in best if each.name in rows and not each.is_learnt]
            best = trials.screen([*best, *_repainted(plain, trials)[: budget // 10]])
        best = trials.finalists(best, FINALISTS)
        for _ in range(RECOLOURINGS):
            leader = next((each for each in best if each.name in rows and not each.is_learnt), None)
            if leader and not any(map(trials.is_right, best)):
                swapped = trials.screen(islice(_swapped(leader, trials), budget // 8))
                best = trials.ranked([*best, *swapped[:1]], len(trials.pairs))
        best.sort(key=trials.is_right, reverse=True)
        return list(dict.fromkeys(t for each in best for t in (self._plainest(each, trials), each)))

    def proposed(self, trials: Trials, hint: Vectors, count: int) -> list[Trial]:
        """List the `count` likeliest trials. A nearer rule is tried in more disguises."""
        roles, found = roles_of(trials.pairs), [*self._sentences(hint, count // 2)]
        by_rule = self.model.known_rows.by_rule(hint)
        for rank, (id, rows) in enumerate(islice(by_rule.items(), count), 1):
            found += islice(self._disguised(id, rows, roles, rank), count // rank)
        found.sort(key=lambda trial: trial.rank)
        return list(dict.fromkeys([*found[:count], *turns(self.model)]))

    def _sentences(self, hint: Vectors, count: int) -> Iterator[Trial]:
        words, centre = self.model.words, self.model.embeddings.centre
        if not words:
            return
        for rank, rule in enumerate(self._proposer.rules(hint - centre, count), 1):
            if all(word.text in words for word in rule.words):
                vector = centre + sum(words[word.text] for word in rule.words)
                yield Trial(str(rule), vector, rank=WORD_RANK * rank)

    @cached_property
    def _proposer(self) -> Proposer:
        return Proposer(Family(), self.model.words)

    def _plainest(self, trial: Trial, trials: Trials) -> Trial:
        """Drop the turn or the recolouring of a disguise, if the rule does as well without it."""
        if trial.disguise == IDENTITY or (share := trials.explained(trial)) < GOOD_SHARE:
            return trial
        vector, colours = self.model.embeddings[trial.name].vector, trial.disguise.colours
        turned = replace(trial.disguise, colours=IDENTITY.colours)
        for disguise in (IDENTITY, turned, Variant(colours=colours)):
            plainer = Trial(trial.name, vector, disguise, rank=trial.rank)
            if trials.explained(plainer) >= share - NEGLIGIBLE_SHARE:
                return plainer
        return trial

    def _disguised(self, id: str, rows: Sequence[int], task: Roles, rank: int) -> Iterator[Trial]:
        """Yield a rule in each disguise, the likeliest first. `rows` are its own, nearest first."""
        known, vector = self.model.known_rows, self.model.embeddings[id].vector
        yield Trial(id, vector, rank=rank)
        colours = guess_colours(self.roles.get(id, NO_ROLES), task)
        nearest = [replace(known.variants[row], colours=IDENTITY.colours) for row in rows]
        turns = dict.fromkeys([*nearest, *SYMMETRIES])
        disguises = (each for turn in turns for each in (turn, replace(turn, colours=colours)))
        found = [Trial(id, vector, each) for each in dict.fromkeys(disguises) if each != IDENTITY]
        if known.variants[rows[0]] != IDENTITY:
            found.insert(2, Trial(id, known.vectors[rows[0]], known.variants[rows[0]], True))
        for place, trial in enumerate(found, 2):
            yield replace(trial, rank=rank * place**0.7)


def _repainted(tried: Sequence[Trial], trials: Trials) -> list[Trial]:
    """Recolour the trials whose answers have the right shapes in wrong colours, the best first."""
    (x, y), found = trials.pairs[0], []
    for trial in tried:
        answer = trials.outcomes[trial, 0].grid
        if answer and answer.shape == y.shape:
            colours, wrong = matching_colours(answer, y, keep={*x.cells})
            if colours != IDENTITY.colours:
                disguise = trial.disguise.then(Variant(colours=colours))
                found.append((wrong, replace(trial, disguise=disguise)))
    return [trial for _, trial in sorted(found, key=lambda each: (each[0], each[1].rank))]


def _swapped(trial: Trial, trials: Trials) -> Iterator[Trial]:
    """Yield the trial with two of the task's colours exchanged, those of its mistakes first."""
    x, y = trials.pairs[0]
    answer = trials.outcomes[trial, 0].grid
    mistakes = zip(answer.cells, y.cells, strict=True) if answer and answer.shape == y.shape else ()
    confused = [pair for pair in mistakes if pair[0] != pair[1]]
    present = {*x.cells, *y.cells}
    others = [pair for pair in combinations(range(1, COLOURS), 2) if present & {*pair}]
    others.sort(key=lambda pair: -len(present & {*pair}))
    for a, b in [*sorted(set(confused), key=lambda p: (-confused.count(p), p))[:4], *others]:
        colours = list(range(COLOURS))
        colours[a], colours[b] = b, a
        disguise = trial.disguise.then(Variant(colours=tuple(colours)))
        yield replace(trial, disguise=disguise, rank=4 * trial.rank)
