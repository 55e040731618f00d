"""The routes. docs/rest.md describes them for users."""

import asyncio
from importlib.metadata import version
from typing import Annotated

import redis
from fastapi import APIRouter, Body, Depends, HTTPException, Request, Response, UploadFile
from fastapi.concurrency import run_in_threadpool
from fastapi.security import HTTPBearer

from phasescope.core.machine import Machine, MachineFile
from phasescope.core.result import Envelope, Result
from phasescope.core.status import ScanRequest, ScanStatus
from phasescope.core.types import Model
from phasescope.inference.reconstruction import Reconstructor
from phasescope.inference.source import predict_envelope, read_setting
from phasescope.server.guards import PREDICT, RECONSTRUCTIONS
from phasescope.storage.archive import Archive
from phasescope.storage.board import Board
from phasescope.storage.queues import JOBS, Queue
from phasescope.storage.scan_files import read_scan

MOST_WAITING_JOBS = 100
_TOKEN = [Depends(HTTPBearer(auto_error=False))]
"""Only marks a route in the OpenAPI schema; `Guards` does the checking."""


class Readiness(Model):
    ready: bool
    checks: dict[str, bool]
    machine: str
    device: str
    version: str


def scan_routes(machine: Machine, client: redis.Redis, archive: Archive) -> APIRouter:
    router = APIRouter(prefix="/api/v1/scans")
    board = Board(client)

    @router.post("", status_code=202, dependencies=_TOKEN)
    def start_scan(request: Annotated[ScanRequest | None, Body()] = None) -> ScanStatus:
        """Starts a scan. The body `{}` is the machine's default one."""
        return board.start_scan(request or ScanRequest(), machine.spec, "rest")

    @router.get("/{scan_id}")
    def get_scan(scan_id: str) -> ScanStatus:
        """A scan's state and, once there is one, its result."""
        if status := archive.load_status(scan_id) or board.status(scan_id):
            return status
        raise HTTPException(404, "No scan has this id.")

    @router.post("/{scan_id}/abort", status_code=202, dependencies=_TOKEN)
    def abort_scan(scan_id: str) -> ScanStatus:
        """Stops a scan. Its state becomes `aborted` once the knobs are back."""
        status = get_scan(scan_id)
        if status.state.final:
            raise HTTPException(409, f"The scan is already {status.state}.")
        board.ask_abort(scan_id)
        return status

    @router.get("/{scan_id}/envelope")
    def get_envelope(scan_id: str, request: Request) -> Envelope:
        """The refined beam along the beamline. The query sets knobs: `?solenoid_T=0.21`."""
        result = get_scan(scan_id).result
        if result is None or result.source is None or result.machine != machine.name:
            raise HTTPException(404, f"This scan has no refined beam for {machine.name}.")
        return predict_envelope(
            result.source, machine, read_setting(request.query_params.items(), machine.spec)
        )

    @router.get("/{scan_id}/histograms.png", response_class=Response)
    def get_histograms(scan_id: str) -> Response:
        """The 15 histograms as one picture."""
        from phasescope.plots.figures import figure_bytes

        result = get_scan(scan_id).result
        if result is None or not result.histograms:
            raise HTTPException(404, "This scan has no histograms.")
        return Response(figure_bytes(result), media_type="image/png")

    return router


def upload_routes(reconstructor: Reconstructor, client: redis.Redis, archive: Archive) -> APIRouter:
    router = APIRouter()
    machine = reconstructor.machine
    jobs = Queue(client, JOBS)
    # An unpacked scan can be large, so only one is in memory at a time.
    one_at_a_time = asyncio.Lock()

    @router.post(PREDICT)
    async def predict(file: UploadFile) -> Result:
        """The first look at a scan file, at once. Nothing is stored."""
        async with one_at_a_time:
            return await run_in_threadpool(
                lambda: reconstructor.first_look(read_scan(file.file, machine))
            )

    @router.post(RECONSTRUCTIONS, status_code=202, dependencies=_TOKEN)
    async def reconstruct(file: UploadFile) -> ScanStatus:
        """Archives a scan file and queues it for the worker."""

        def enqueue() -> ScanStatus:
            if len(jobs) >= MOST_WAITING_JOBS:
                raise HTTPException(429, f"{MOST_WAITING_JOBS} scans are waiting. Try again later.")
            status = ScanStatus.new("upload")
            archive.save_data(status, read_scan(file.file, machine), machine)
            Board(client).add(status)
            jobs.put(status.id)
            return status

        async with one_at_a_time:
            return await run_in_threadpool(enqueue)

    return router


def service_routes(reconstructor: Reconstructor, client: redis.Redis) -> APIRouter:
    router = APIRouter()
    release = version("phasescope")

    @router.get("/api/v1/machine")
    def get_machine() -> MachineFile:
        """The machine that this deployment serves."""
        return reconstructor.machine.spec

    @router.get("/health/ready", responses={503: {"model": Readiness}})
    def ready(response: Response) -> Readiness:
        """Whether Redis, the watcher and a worker are all running."""
        try:
            checks = {"redis": True} | {
                name: Board(client).is_alive(name) for name in ("watcher", "worker")
            }
        except redis.RedisError:
            checks = {"redis": False}
        response.status_code = 200 if all(checks.values()) else 503
        return Readiness(
            ready=all(checks.values()),
            checks=checks,
            machine=reconstructor.machine.name,
            device=reconstructor.device,
            version=release,
        )

    return router
