"""Until the runner has moved on."""

from rulevec.ttt.unless_sure import UnlessSure as UnlessSure


class WithinReach:
    pass


class AnewStage:
    times = 1
