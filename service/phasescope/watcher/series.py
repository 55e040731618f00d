"""Scans that repeat. The schedule lives and dies with the watcher, so a restart starts nothing."""

import logging
import time
from datetime import timedelta

from phasescope.core.errors import PhasescopeError
from phasescope.core.health import Series
from phasescope.core.request import ScanRequest
from phasescope.core.status import ScanStatus, now
from phasescope.desk.actions import Caller, Desk

log = logging.getLogger(__name__)


class Schedule:
    """Anyone stops it by withdrawing its notice from Redis."""

    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._board = desk.store.board
        self._next: tuple[ScanRequest, Caller, float] | None = None

    def began(self, status: ScanStatus) -> None:
        request = status.request
        if request is None or request.every_s is None:
            return
        series = Series(request=request, next_at=now() + timedelta(seconds=request.every_s))
        self._board.post("series", series, only_if_there=status.source == "repeat")
        caller = Caller("repeat", status.operator, "the watcher")
        self._next = request, caller, time.monotonic() + request.every_s

    def end(self) -> None:
        self._next = None

    def start_if_due(self) -> None:
        if self._next is None:
            self._board.withdraw("series")
        elif self._board.notice("series", Series) is None:
            self.end()
        elif time.monotonic() >= self._next[2]:
            try:
                self._desk.start(*self._next[:2])
            except PhasescopeError as error:
                log.warning("The next scan of the series waits: %s", error)
