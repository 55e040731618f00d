"""The time that one run of commissioning may take."""

import time

_REPORT_S = 12.0
"""Kept back for drawing the report."""


class Budget:
    def __init__(self, minutes: float) -> None:
        self._started = time.monotonic()
        self.minutes = minutes

    @property
    def spent_s(self) -> float:
        return time.monotonic() - self._started

    def share_s(self, share: float) -> float:
        return share * max(60 * self.minutes - _REPORT_S - self.spent_s, 0.0)
