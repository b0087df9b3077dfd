"""The sizes of a backbone."""

from dataclasses import MISSING, asdict, dataclass, fields

from rulevec.errors import RulevecError


@dataclass(frozen=True, kw_only=True)
class Architecture:
    canvas: int
    patch: int
    width: int
    depth: int
    heads: int
    mlp: int

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if type(value) is not int or value < 1:
                raise RulevecError(f"{name} must be a whole number above 0, not {value!r}")
        if self.canvas < 3 or self.canvas % self.patch:
            raise RulevecError("the canvas must be at least 3, and a multiple of the patch")
        if self.width % (4 * self.heads):
            raise RulevecError("the width must be a multiple of 4 × heads, for 2D RoPE")

    @property
    def side(self) -> int:
        """Patches along one edge of the canvas."""
        return self.canvas // self.patch

    @property
    def slots(self) -> int:
        """The most tokens that a sample can have: the task token and every patch."""
        return 1 + self.side**2

    def fingerprint(self) -> str:
        """What a backbone's hash covers of its architecture.

        A field with a default counts only where it differs from it, so that adding one leaves the
        hashes in stored runs valid.
        """
        values = [(each, getattr(self, each.name)) for each in fields(self)]
        required = [value for each, value in values if each.default is MISSING]
        changed = [(f.name, value) for f, value in values if f.default not in (MISSING, value)]
        return repr((*required, *changed))
