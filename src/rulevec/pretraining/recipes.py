"""Every setting of pre-training, and the presets."""

from dataclasses import dataclass
from typing import Any, Literal

from rulevec.arguments import checked
from rulevec.options import Options, Precision, option

RecipeName = Literal["varc-18m", "arc1-10m", "small"]
Fitting = Literal["none", "matched", "small"]
SHAPE = ("canvas", "patch", "width", "depth", "heads", "mlp")
FIXED = {*SHAPE, "init", "variants", "fitting"}
"""The fields that fine-tuning takes from the model, or has no use for."""


@dataclass(frozen=True, kw_only=True)
class Recipe(Options):
    """The defaults are the `arc1-10m` preset, which made the bundled model of that name."""

    canvas: int = option(32, "Side of the canvas; grids may be 2 less.", 3, 1024)
    patch: int = option(2, "Side of a patch.", 1, 64)
    width: int = option(384, "Size of a token, and of an embedding.", 1, 16384)
    depth: int = option(10, "Blocks.", 1, 1024)
    heads: int = option(6, "Attention heads.", 1, 4096)
    mlp: int = option(512, "Hidden size of a block's MLP.", 1, 65536)
    init: Literal["scaled", "varc"] = option("scaled", "How weights are drawn.")
    seed: int = option(0, "Seed of every random choice.")

    steps: int = option(76_000, "Steps in all.", 0, 10**12)
    epochs: int = option(0, "Epochs, in place of steps.", 0, 10**12)
    batch: int = option(300, "Batch size, over all ranks.", 1, 65536)
    warmup: float = option(0.004, "Share of the steps in which the learning rate rises.", 0, 1)
    cooldown: float = option(0.6, "Share of the steps in which it falls to 0.", 0, 1)
    fall: Literal["linear", "cosine"] = option("linear", "The curve of that fall.")

    rate: float = option(1e-3, "AdamW's peak learning rate.")
    muon_rate: float = option(1e-3, "Muon's, for the blocks' matrices; 0 leaves them to AdamW.")
    task_rate: float = option(3e-3, "AdamW's for the tasks' rows.")
    variant_rate: float = option(2e-3, "AdamW's for the variants' rows.")
    decay: float = option(0.1, "Weight decay of the blocks' matrices.")
    task_decay: float = option(0.1, "Weight decay of the tasks' and variants' rows.")
    beta2: float = option(0.98, "AdamW's second beta.", 0, 0.99999)
    clip: float = option(1.0, "Largest gradient norm.", 1e-6)

    variants: int = option(16, "Variants of each task, each learnt as a task of its own.", 1, 1000)
    family_share: float = option(
        0.33, "Share of a batch from the family, if it is data.", 0.01, 0.99
    )
    max_scale: int = option(0, "Largest scale of a placement; 0 for all that fit.")
    dropout: float = option(0.0, "Dropout in the backbone.", 0, 0.9)
    task_dropout: float = option(0.1, "Dropout on the embedding.", 0, 0.9)
    task_noise: float = option(0.0, "Standard deviation of noise added to the embedding.")
    smoothing: float = option(0.15, "Share of embeddings mixed with the mean and noise.", 0, 1)
    smoothing_from: float = option(0.0, "Share of the steps before smoothing begins.", 0, 1)
    foreground: float = option(1.0, "Weight in the loss of cells that are not black.", 1e-6)

    fitting: Fitting = option("matched", "The fitting defaults that the model will carry.")
    check_every: int = option(1000, "Steps between held-out checks and checkpoints.", 1)
    held_out: int = option(512, "Most held-out pairs in a check.", 1)
    precision: Precision = option("auto", "Of large products; auto takes the fastest.")
    token_budget: int = option(2048, "Tokens in a micro-batch; lower it to save memory.", 1)

    def fitting_defaults(self) -> dict[str, Any]:
        """Test-time training should see only scales, and the loss, that pre-training saw.

        On a small model the embedding's steps should also keep the gradient's direction.
        """
        found: dict[str, Any] = {}
        if self.fitting != "none" and self.max_scale:
            found |= {"embed_scale": self.max_scale, "backbone_scale": 1}
        if self.fitting != "none" and self.foreground != 1:
            found |= {"foreground": self.foreground}
        if self.fitting == "small":
            found |= {"embed_optimiser": "sgd", "embed_rate": 0.1}
        return found


def varc_18m() -> Recipe:
    """As published: about 38 H100-hours on RE-ARC and the ARC-AGI-1 training tasks."""
    return Recipe(
        canvas=64,
        width=512,
        heads=8,
        init="varc",
        steps=0,
        epochs=100,
        batch=256,
        warmup=0.1,
        cooldown=0.9,
        fall="cosine",
        rate=3e-4,
        muon_rate=0.0,
        task_rate=3e-4,
        decay=0.0,
        task_decay=0.0,
        beta2=0.999,
        variants=1,
        dropout=0.1,
        task_dropout=0.0,
        smoothing=0.0,
    )


def small() -> Recipe:
    """A minute or two on a CPU, for simple rules on small grids."""
    return Recipe(
        patch=1,
        width=64,
        depth=3,
        heads=2,
        mlp=128,
        steps=1500,
        batch=16,
        warmup=0.035,
        cooldown=0.4,
        rate=1.5e-3,
        muon_rate=3e-3,
        task_rate=0.03,
        task_decay=0.0,
        beta2=0.99,
        variants=1,
        max_scale=1,
        task_dropout=0.0,
        smoothing=0.3,
        smoothing_from=0.33,
        foreground=10.0,
        fitting="small",
        check_every=250,
        held_out=128,
    )


def finetuning() -> Recipe:
    """Few and small steps from a trained model. On a CPU, Muon would cost as much as a batch."""
    return Recipe(
        steps=840,
        batch=16,
        family_share=0.6,
        warmup=0.05,
        cooldown=0.7,
        rate=4.5e-5,
        muon_rate=0.0,
        task_rate=0.02,
        task_dropout=0.0,
        variant_rate=0.0,
        decay=0.0,
        task_decay=0.0,
        check_every=120,
        held_out=64,
    )


def resolve_recipe(preset: RecipeName, device: str, **given: Any) -> Recipe:
    presets = {"varc-18m": varc_18m, "arc1-10m": Recipe, "small": small}
    return on_device(presets[checked("preset", preset, RecipeName)](), device).but(**given)


def on_device(recipe: Recipe, device: str) -> Recipe:
    return recipe.but(token_budget=65536) if device == "cuda" else recipe
