"""The app that MONAI Label loads, once in the server and once in each process that trains."""

import logging
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from monailabel.config import settings
from monailabel.interfaces.app import MONAILabelApp
from monailabel.interfaces.tasks.batch_infer import BatchInferTask

from mfseg import __version__
from mfseg.errors import InputError, MfsegError
from mfseg.label.datastore import StudiesDatastore
from mfseg.label.fine_tuning import FineTuning
from mfseg.label.sample_selection import Chooser
from mfseg.label.served import Served, listed
from mfseg.label.server import PlainSessions, adapt
from mfseg.label.studies import FINAL, Studies, Unknown
from mfseg.label.tasks import SERVER_PID, NextSample, Outlining, Training
from mfseg.label.uploads import received

logger = logging.getLogger(__name__)

MODEL = "mfseg"


class LesionApp(MONAILabelApp):
    """`conf` holds the options of `mfseg label` as text, with commas in lists."""

    def __init__(self, app_dir: str, studies: str, conf: dict[str, str]) -> None:
        self.served = Served(Studies(studies))
        self.tuning = FineTuning(self.served)
        if SERVER_PID not in os.environ:
            self.served.studies.claim()
            self.tuning.settle()
            self.served.begin(conf.get("model"), conf.get("network"), conf.get("classes"))
        about = "Lesion segmentation for 2D medical images"
        super().__init__(app_dir, studies, conf, "mfseg", about, __version__, self.served.classes)

    def on_init_complete(self) -> None:
        os.environ[SERVER_PID] = str(os.getpid())
        # Uploads then land inside the studies folder, and no other path needs to be trusted.
        tempfile.tempdir = str(self.served.studies.scratch)
        adapt(listed(self.conf.get("allow_host")), listed(self.conf.get("allow_origin")))
        logging.getLogger("timeloop").disabled = True
        super().on_init_complete()

    def init_datastore(self) -> StudiesDatastore:
        return StudiesDatastore(self.served)

    def init_infers(self) -> dict[str, Outlining]:
        return {MODEL: Outlining(self.served)}

    def init_trainers(self) -> dict[str, Training]:
        return {MODEL: Training(self.tuning, int(self.conf.get("threads", 0)) or None)}

    def init_strategies(self) -> dict[str, NextSample]:
        """The ways to choose the next image. Viewers select the first, and `least_sure` did no better in trials."""
        chooser = Chooser(self.served.studies)
        return {
            "random": NextSample("Any image that is no copy of a labelled one", chooser),
            "least_sure": NextSample("The image whose outline the model is least sure of", chooser, self.served),
        }

    def init_batch_infer(self) -> Callable:
        def outline_all(request: dict[str, Any], datastore: Any, infer: Callable) -> Any:
            def attempt(one: dict[str, Any], datastore: Any) -> dict[str, Any]:
                try:
                    return infer(one | {"result_extension": ".nrrd"}, datastore)
                except InputError as error:
                    logger.warning("%s", error)
                    return {"error": str(error)}

            _refuse_final(request.get("label_tag"))
            # MONAI Label would otherwise share the images out among GPUs, and divide by zero where there are none.
            return BatchInferTask()(request | {"multi_gpu": False, "max_workers": 1}, datastore, attempt)

        return outline_all

    def _load_sessions(self, load: bool = False) -> PlainSessions:
        return PlainSessions(str(self.served.studies.scratch / "sessions"), settings.MONAI_LABEL_SESSION_EXPIRY)

    def infer(self, request: dict[str, Any], datastore: Any = None) -> dict[str, Any]:
        """Outline a listed or uploaded image. MONAI Label's own method would open any path that it was sent."""
        task, studies = _named(self._infers, "model", request.get("model")), self.served.studies
        image, tag = request.get("image"), request.get("label_tag", "original")
        if request.get("save_label"):
            _refuse_final(tag)
        if isinstance(image, str) and image.startswith(str(studies.scratch)):
            upload = Path(os.path.realpath(image))
            if not upload.is_relative_to(studies.scratch):
                raise Unknown(f"there is no image {image!r}")
            with received(upload, "the uploaded image"):
                file, facts = task(request | {"image": upload})
        else:
            file, facts = task(request | {"image": studies.path_of(image)})
            if file and request.get("save_label"):
                info = {"model": MODEL, "params": {"label_names": facts["label_names"]}}
                self.datastore().save_label(image, file, tag, info)
        return {"label": file, "tag": tag, "file": file, "params": facts}

    def infer_wsi(self, request: dict[str, Any], datastore: Any = None) -> None:
        raise MfsegError("whole slides are not outlined; use /infer/" + MODEL)

    def next_sample(self, request: dict[str, Any]) -> dict[str, Any]:
        return _named(self._strategies, "strategy", request.get("strategy"))(request, self.datastore()) or {}

    def trainer(self, name: str) -> Training:
        return _named(self._trainers, "model", name)

    def on_save_label(self, image_id: str, label_id: str) -> dict[str, Any]:
        """What to add to the answer to a submitted label."""
        return {"warnings": self.datastore().latest_warnings}

    def bundle_path(self, model: str) -> str:
        """The folder that a training process may import from. Without this, a request could choose that folder."""
        return self.app_dir


def _refuse_final(tag: Any) -> None:
    """Final labels are trained on and scored against, so only a person may submit one."""
    if getattr(tag, "value", tag) == FINAL:
        raise MfsegError(f"a model's outline is never saved under the tag {FINAL}; choose another, such as original")


def _named(tasks: dict[str, Any], kind: str, name: Any) -> Any:
    if name not in list(tasks):
        raise Unknown(f"there is no {kind} {name!r}; there is {' and '.join(tasks)}")
    return tasks[name]
