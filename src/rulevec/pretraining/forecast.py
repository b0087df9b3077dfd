"""How many steps there is time for, so that a schedule can end at a given time."""

import time


class Forecast:
    def __init__(self, deadline: float) -> None:
        self.deadline = deadline
        self.looks: list[tuple[float, int]] = []

    def last_step(self, done: int, most: int) -> int:
        """The step at which the deadline falls. At least one is left, to end at a rate of 0.

        The pace is that of the later half of the steps so far, as the first ones compile.
        """
        now = time.monotonic()
        self.looks.append((now, done))
        then, earlier = self.looks[(len(self.looks) - 1) // 2]
        if now >= self.deadline:
            return done + 1
        if now == then:
            return most
        left = (self.deadline - now) * (done - earlier) / (now - then)
        return done + max(1, int(min(left, most - done)))
