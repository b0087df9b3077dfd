"""Using an embedding without fitting it: carry out its rule, or compute its loss."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from torch import Tensor

from rulevec.arguments import bounded, public
from rulevec.display import Figure, Gallery, Part
from rulevec.display.notebook import Displayed
from rulevec.engine.packed import passes_of
from rulevec.errors import RulevecError
from rulevec.family.words import Rule
from rulevec.model.backend import in_default_modes, without_autocast
from rulevec.model.canvas import check_fits, place
from rulevec.model.model import Chain, Model
from rulevec.model.passes import Passes
from rulevec.seeds import stream
from rulevec.tasks.grid import Grid, as_grid
from rulevec.tasks.task import Demonstrations, Task
from rulevec.tasks.variants import IDENTITY
from rulevec.tools.hooks import Hooked, HookedPasses, Hooks
from rulevec.tools.wording import embedding_of
from rulevec.ttt.prediction import Solver, Voting
from rulevec.ttt.settings import Settings, resolve
from rulevec.ttt.votes import Candidate, tally


@public
@in_default_modes
def apply(
    model: Model,
    embedding: Chain | str | Rule,
    grid: Grid | ArrayLike,
    *,
    then: Chain | str | Rule = (),
    views: int = 8,
    scale: int | None = None,
    hooks: Hooks | None = None,
) -> tuple[Candidate, ...]:
    """Carry out any embedding's rule on `grid` with the frozen backbone. Best answer first.

    A training task's id can stand for the embedding, and so can a rule in words that the model
    was taught. `views` placements vote, and `scale` is their largest scale factor, or 0 for no
    limit. It is 2 unless the model has its own default. `hooks` are those of `trace`, and act on
    each view.

    `then` is another rule, or a list of them. Each is carried out on the best answer so far.
    """

    def chain_of(rule: Chain | str | Rule, name: str) -> Tensor:
        return model.as_chain(
            embedding_of(model, rule) if isinstance(rule, str | Rule) else rule, name
        )

    chain, grid = chain_of(embedding, "embedding"), as_grid(grid, "grid")
    later = [chain_of(x, "then") for x in (then if isinstance(then, list | tuple) else [then])]
    check_fits(grid, "the input", model.canvas)
    settings = _settings(model, views, scale).but(seed=0)
    passes, voting = _passes(model, settings, hooks, len(chain)), Voting.of(settings)
    solver = Solver(passes, chain[None], [IDENTITY], Demonstrations(()), voting)
    ranked = tally(solver.answer_unshown(grid))
    for rule in later:
        if ranked:
            ranked = apply(model, rule, ranked[0].grid, views=views, scale=scale, hooks=hooks)
    return ranked


@dataclass(frozen=True, kw_only=True)
class Walk(Displayed):
    """The answers to one input along the line between two rules."""

    input: Grid
    shares: tuple[float, ...]
    """The weight of the second rule at each point, from 0 to 1."""
    answers: tuple[tuple[Candidate, ...], ...]
    """For each share, every answer, best first."""

    def display(self) -> Iterator[Part]:
        figures = [
            Figure(
                [f"{share:.2f} of b", *(f"{c.votes} votes" for c in best)], [c.grid for c in best]
            )
            for share, best in zip(
                self.shares, (ranked[:1] for ranked in self.answers), strict=True
            )
        ]
        yield Gallery([Figure(["input"], [self.input]), *figures])


@public
def walk(
    model: Model,
    a: Chain,
    b: Chain,
    grid: Grid | ArrayLike,
    *,
    points: int = 7,
    views: int = 8,
    scale: int | None = None,
) -> Walk:
    """Call `apply` at `points` evenly spaced embeddings, from `a` to `b`."""
    bounded("points", points, 2, 10_000)
    first, last, grid = model.as_chain(a, "a"), model.as_chain(b, "b"), as_grid(grid, "grid")
    if len(first) != len(last):
        raise RulevecError("a and b must both be single embeddings, or both chains of two")
    shares = tuple(np.linspace(0, 1, points).tolist())
    answers = (apply(model, first.lerp(last, t), grid, views=views, scale=scale) for t in shares)
    return Walk(input=grid, shares=shares, answers=tuple(answers))


@public
def loss(
    model: Model,
    vector: Chain,
    pairs: Task | Iterable[Any],
    *,
    views: int = 2,
    scale: int | None = None,
    seed: int = 0,
    hooks: Hooks | None = None,
) -> Tensor:
    """Compute the embedding stage's loss, as a scalar whose gradient reaches `vector`.

    `pairs` holds `Pair`s or (input, output) tuples, or is a task, for its demonstrations. Each is
    placed `views` times, and the placements depend only on the pairs and `seed`.
    """
    embeddings, shown = model.as_chain(vector, "vector")[None], Demonstrations.read(pairs)
    settings, canvas = _settings(model, views, scale), model.canvas
    for index, (x, y) in enumerate(shown.pairs):
        check_fits(x, f"pairs[{index}].input", canvas)
        check_fits(y, f"pairs[{index}].output", canvas)
    shown = shown.sorted()
    rng = stream(int(seed), shown.fingerprint, "loss")
    samples = [place(x, y, 0, rng, canvas, settings.embed_scale) for x, y in shown.pairs * views]
    passes = _passes(model, settings, hooks, embeddings.shape[1])
    with without_autocast():
        return passes.losses(embeddings, [samples]).sum()


def _passes(model: Model, settings: Settings, hooks: Hooks | None, depth: int) -> Passes:
    if hooks:
        hooked = Hooked(model.backbone, hooks, depth)
        return HookedPasses(model.backbone, model.canvas, settings.foreground, hooked=hooked)
    return passes_of(model.backbone, model.canvas, settings.token_budget, settings.foreground)


def _settings(model: Model, views: int, scale: int | None) -> Settings:
    """Choose settings that are the same on every device, apart from the token budget."""
    scales = {} if scale is None else {"embed_scale": bounded("scale", scale, 0)}
    preset = model.defaults.get("preset", "quick")
    return resolve(preset, model.defaults, model.on_cuda, views=views, **scales)
