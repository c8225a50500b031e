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
from mfseg.label.studies import Studies, Unknown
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
        """Viewers select the first. In scripts/simulate_labelling.py, going by doubt did no better than chance."""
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

            # It would share the images out among GPUs, and divide by zero.
            return BatchInferTask()(request | {"multi_gpu": False, "max_workers": 1}, datastore, attempt)

        return outline_all

    def _load_sessions(self, load: bool = False) -> PlainSessions:
        return PlainSessions(str(self.served.studies.scratch / "sessions"), settings.MONAI_LABEL_SESSION_EXPIRY)

    def infer(self, request: dict[str, Any], datastore: Any = None) -> dict[str, Any]:
        """MONAI Label's own takes `image` for any path that exists."""
        task, studies = _named(self._infers, "model", request.get("model")), self.served.studies
        image, tag = request.get("image"), request.get("label_tag", "original")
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
        """Added to the answer."""
        return {"warnings": self.datastore().latest_warnings}

    def bundle_path(self, model: str) -> str:
        """MONAI Label puts this on the path of the process that it starts; given nothing, it takes the request's."""
        return self.app_dir


def _named(tasks: dict[str, Any], kind: str, name: Any) -> Any:
    if name not in list(tasks):
        raise Unknown(f"there is no {kind} {name!r}; there is {' and '.join(tasks)}")
    return tasks[name]
