"""Until the runner has moved on."""


def profile_of(*_: object) -> None:
    return None
