"""Training from Python."""

from pathlib import Path
from typing import Any

from monai.bundle import ConfigWorkflow
from torch.distributed import is_torchelastic_launched

from mfseg.bundles import BUNDLES
from mfseg.data.sites import Folders, paths_in
from mfseg.errors import MfsegError, root_cause


def train(network: str, data: Folders, out: str | Path, /, paper: bool = False, **settings: Any) -> None:
    """Run the training config of the bundle called `network`, with `settings` in place of its own.

    `data` is a folder, or a list with one for each site. Under `torchrun`, its processes train together.
    """
    wanted = {"train": True, "paper": paper, "multi_gpu_train": is_torchelastic_launched()}
    configs = [str(BUNDLES / network / "configs" / f"{name}.yaml") for name in wanted if wanted[name]]
    # As Paths, the folders' names are never read as config syntax.
    folders = {
        "dataset_dir": paths if len(paths := paths_in(data)) > 1 else paths[0],
        "output_dir": Path(out).absolute(),
    }
    workflow = ConfigWorkflow(configs, workflow_type="train")
    for key, value in (folders | settings).items():
        try:
            workflow.parser[key] = value
        except (KeyError, ValueError, IndexError, TypeError):
            raise MfsegError(f"there is no setting `{key}`") from None
    try:
        workflow.initialize()
        workflow.run()
    except RuntimeError as error:
        raise root_cause(error) from None
