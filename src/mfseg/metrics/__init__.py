"""Scores of predicted against drawn lesions, at the picture's own size.

`tally` and `summarise` are the few cheap figures that validation needs. `score_image` and `breakdown` give them all.
"""

from mfseg.metrics.breakdown import breakdown
from mfseg.metrics.counts import Tally, selection_score, tally
from mfseg.metrics.figures import FIGURES, summarise
from mfseg.metrics.scores import ImageScores, Score, Tolerance, score_image

__all__ = [
    "FIGURES",
    "ImageScores",
    "Score",
    "Tally",
    "Tolerance",
    "breakdown",
    "score_image",
    "selection_score",
    "summarise",
    "tally",
]
