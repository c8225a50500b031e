"""Our changes to MONAI Label's web server. The app makes them as it starts, so they hold however it is launched."""

import re
from collections.abc import Iterable
from typing import Any

from fastapi import APIRouter, Depends, HTTPException, Request
from fastapi.responses import JSONResponse
from monailabel.config import settings
from monailabel.endpoints import train
from monailabel.endpoints.user.auth import RBAC
from monailabel.interfaces.utils.app import app_instance
from monailabel.utils.sessions import Sessions

from mfseg.errors import REFUSALS
from mfseg.label.guard import Guard
from mfseg.label.studies import Unknown
from mfseg.label.tasks import training_options
from mfseg.storage.files import spelling

router = APIRouter(
    prefix=f"{settings.MONAI_LABEL_API_STR}/train",
    dependencies=[Depends(RBAC(settings.MONAI_LABEL_AUTH_ROLE_ADMIN))],
    include_in_schema=False,
)


@router.post("/{model}")
async def start_training(model: str, params: dict | None = None, run_sync: bool = False, enqueue: bool = False) -> Any:
    """Refuses at once what would otherwise fail in another process, where a viewer shows no reason."""
    app_instance().trainer(model).tuning.check_labels()
    return train.run_model(model, training_options(params or {}), run_sync, enqueue)


@router.delete("/")
def stop_training() -> Any:
    task = train.stop()
    app_instance().tuning.settle()
    return task


class PlainSessions(Sessions):
    """Sessions that stay in their folder. MONAI Label's own use an id as a path, and unpack archives anywhere."""

    def get_session(self, session_id: str, update_ts: bool = True, fetch_cache: bool = True) -> Any:
        is_plain = re.fullmatch(r"[0-9a-f-]{36}", session_id)
        return super().get_session(session_id, update_ts, fetch_cache) if is_plain else None

    def add_session(self, data_file: str, expiry: int = 0, uncompress: bool = False, session_id: Any = None) -> Any:
        if uncompress:
            raise HTTPException(400, "archives are not unpacked; send one image file")
        return super().add_session(data_file, expiry)


def adapt(hosts: Iterable[str], origins: Iterable[str]) -> None:
    from monailabel.app import app

    # The stack was built for the start-up event. Clearing it has it built again, with the guard.
    app.middleware_stack = None
    app.add_middleware(Guard, hosts=hosts, origins=origins, prefix=settings.MONAI_LABEL_API_STR)
    for refusal in REFUSALS:
        app.add_exception_handler(refusal, _explain)
    app.router.routes[:0] = router.routes


def _explain(request: Request, error: Exception) -> JSONResponse:
    return JSONResponse({"detail": spelling(str(error))}, 404 if isinstance(error, Unknown) else 400)
