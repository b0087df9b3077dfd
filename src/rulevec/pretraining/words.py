"""The vectors that are learnt for the family's words."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from rulevec.family.words import Word


class WordVectors(nn.Module):
    """A word's vector is its own, plus one for its function and one for each of its arguments.

    So what is learnt about one word, such as painting in red, helps the words that resemble it.
    """

    features: Tensor  # (word, feature), where the first features are the words themselves

    def __init__(
        self, words: Sequence[Word], width: int, known: Mapping[str, NDArray[Any]]
    ) -> None:
        super().__init__()
        self.texts = [word.text for word in words]
        traits = [[word.stem, *((word.kind, *each) for each in word.arguments)] for word in words]
        counts = Counter(trait for own in traits for trait in own)
        shared = [trait for trait, count in counts.items() if count > 1]
        has = torch.tensor([[trait in own for trait in shared] for own in traits])
        features = torch.cat([torch.eye(len(words)), has.float()], dim=1)
        self.register_buffer("features", features, persistent=False)
        vectors = torch.zeros(features.shape[1], width)
        for row, text in enumerate(self.texts):
            if text in known:
                vectors[row] = torch.tensor(known[text])
        self.vectors = nn.Parameter(vectors)

    def forward(self, words: Tensor) -> Tensor:  # (rule, word) flags to (rule, width)
        return (words.float() @ self.features) @ self.vectors

    def by_text(self) -> dict[str, NDArray[Any]]:
        return dict(zip(self.texts, (self.features @ self.vectors).numpy(force=True), strict=True))
