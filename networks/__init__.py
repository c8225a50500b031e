"""The two networks and their losses, as plain torch modules."""

from mfseg.networks.instance_loss import InstanceLoss
from mfseg.networks.losses import AreaNormalisedLoss, DeepSupervision, SigmoidDiceCELoss
from mfseg.networks.mfanet import MFANet
from mfseg.networks.mflunet import MFLUnet

__all__ = ["AreaNormalisedLoss", "DeepSupervision", "InstanceLoss", "MFANet", "MFLUnet", "SigmoidDiceCELoss"]
