"""The parts that the bundles' configs put together, around MONAI's trainer and evaluator."""

from mfseg.export.output_adapter import with_plain_outputs
from mfseg.export.trained_model import TrainedModel, prepared
from mfseg.storage.config_values import path_setting, paths_setting
from mfseg.training.auto_config import Suited
from mfseg.training.batches import OrderedBatches, ShuffledBatches
from mfseg.training.cache import CachedCases
from mfseg.training.calibration import Calibration
from mfseg.training.data import TrainingData
from mfseg.training.distributed import SharedStatistics, join_ranks, local_device
from mfseg.training.evaluator_handlers import Frames, PredictionWriter, ScoreWriter, as_batch
from mfseg.training.history import History
from mfseg.training.muon import Muon
from mfseg.training.optimisers import Plateau, Schedule, adamw
from mfseg.training.progress import Progress
from mfseg.training.run_folder import RunFolder
from mfseg.training.session import Session
from mfseg.training.step import Step
from mfseg.training.tracking.tracker import Tracker
from mfseg.training.validation import ValidationScore
from mfseg.training.weight_average import Average
from mfseg.training.workflow.launch import train
from mfseg.training.workflow.startup import bundle_root, start

__all__ = [
    "Average",
    "CachedCases",
    "Calibration",
    "Frames",
    "History",
    "Muon",
    "OrderedBatches",
    "Plateau",
    "PredictionWriter",
    "Progress",
    "RunFolder",
    "Schedule",
    "ScoreWriter",
    "Session",
    "SharedStatistics",
    "ShuffledBatches",
    "Step",
    "Suited",
    "Tracker",
    "TrainedModel",
    "TrainingData",
    "ValidationScore",
    "adamw",
    "as_batch",
    "bundle_root",
    "join_ranks",
    "local_device",
    "path_setting",
    "paths_setting",
    "prepared",
    "start",
    "train",
    "with_plain_outputs",
]
