"""The MONAI bundles: configs and metadata, and no code."""

from pathlib import Path

BUNDLES = Path(__file__).parent
NETWORKS = ("mflunet", "mfanet")
