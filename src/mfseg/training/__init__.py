"""The parts that the bundles' configs put together, around MONAI's trainer and evaluator."""

from mfseg.training.average import Average
from mfseg.training.batches import OrderedBatches, ShuffledBatches
from mfseg.training.cache import CachedCases
from mfseg.training.configs import bundle_root, path_setting
from mfseg.training.data import TrainingData
from mfseg.training.history import History
from mfseg.training.inference import Frames, PredictionWriter, ScoreWriter, as_batch
from mfseg.training.launch import train
from mfseg.training.muon import Muon
from mfseg.training.optimising import Plateau, Schedule, adamw
from mfseg.training.progress import Progress
from mfseg.training.ranks import SharedStatistics, join_ranks, local_device
from mfseg.training.run_folder import RunFolder
from mfseg.training.session import Session
from mfseg.training.stand_in import with_plain_outputs
from mfseg.training.start import start
from mfseg.training.step import Step
from mfseg.training.suiting import Suited
from mfseg.training.tracking import Tracker
from mfseg.training.validation import ValidationScore
from mfseg.training.weights import TrainedModel, prepared

__all__ = [
    "Average",
    "CachedCases",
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
    "prepared",
    "start",
    "train",
    "with_plain_outputs",
]
