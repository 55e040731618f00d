"""What every route works with, and the parameters that several share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any

from fastapi import Depends, Header, Query, Request
from fastapi.security import HTTPBearer

from phasescope.core.deployment import Deployment
from phasescope.core.request import Name
from phasescope.core.types import Model
from phasescope.desk.actions import Caller, Desk
from phasescope.desk.report import Reporter
from phasescope.inference.reconstruction import Reconstructor
from phasescope.server.turns import Turns
from phasescope.storage.store import Store


@dataclass(frozen=True)
class Service:
    deployment: Deployment
    store: Store
    desk: Desk
    reporter: Reporter
    reconstructor: Reconstructor
    is_demo: bool
    stopping: Callable[[], bool]
    in_turn: list[Any] = field(default_factory=lambda: [Depends(Turns(), scope="function")])
    """The `dependencies` of a route that tracks a beam or draws a figure."""


class Problem(Model):
    detail: str


PROBLEMS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Problem, "description": "Refused. `detail` says why."},
    "5XX": {"model": Problem, "description": "A part of the service is down, or its disk is full."},
}


async def _caller(
    request: Request,
    # Only marks the route in the OpenAPI schema; `Guards` does the checking.
    _: Annotated[object, Depends(HTTPBearer(auto_error=False))],
    operator: Annotated[Name | None, Query(description="Who asks, for the audit log.")] = None,
) -> Caller:
    return Caller("rest", operator, request.client.host if request.client else "an unknown host")


Calling = Annotated[Caller, Depends(_caller)]
IdempotencyKey = Annotated[
    str | None,
    Header(max_length=200, description="A retry with the same key returns the same scan."),
]
