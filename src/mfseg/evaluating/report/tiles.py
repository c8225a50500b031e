"""Cases as pictures in a page. Each image is embedded once, and outlines are drawn over it as vectors."""

import base64
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from mfseg.evaluating.evaluation_results import ScoredCase, Tracing
from mfseg.evaluating.report.charts import key
from mfseg.evaluating.report.markup import Markup, tag
from mfseg.writing.pictures import TRUTH_COLOUR, class_colour

LONGEST_SIDE, JPEG_QUALITY = 480, 78
WHITE = (255, 255, 255)


class Gallery:
    """Draws `cases`, whose images are looked for in `folders`. With none, outlines lie on a blank."""

    def __init__(self, cases: Sequence[ScoredCase], folders: Sequence[Path]) -> None:
        self._embedded: dict[str, Markup] = {}
        for case in cases:
            found = (picture for folder in folders if (picture := case.picture(folder)) is not None)
            if (picture := next(found, None)) is not None:
                height, width = case.shape
                placing = {"width": width, "height": height, "preserveAspectRatio": "none"}
                self._embedded[case.image_hash] = tag("image", id=f"i{case.image_hash}", href=_jpeg(picture), **placing)
        self._is_complete = not folders or all(case.image_hash in self._embedded for case in cases)
        self._aspect = float(np.clip(np.median([case.shape[1] / case.shape[0] for case in cases] or [1]), 1, 2))

    def preamble(self, class_names: Sequence[str]) -> list[Markup]:
        """The images and the key. It must be in the page, once."""
        names = class_names if len(class_names) > 1 else ["prediction"]
        keys = [key("truth", _css(TRUTH_COLOUR))]
        keys += [key(name, _css(class_colour(label))) for label, name in enumerate(names, 1)]
        lost = [] if self._is_complete else [tag("p.caution", "Some images have moved or changed, so they are blank.")]
        return [tag("svg.defs", tag("defs", self._embedded.values())), tag("p", [[one, " "] for one in keys]), *lost]

    def tile(self, case: ScoredCase, picture: np.ndarray | None = None) -> Markup:
        """`picture` stands in for the case's own image. It may be in any colours, so the prediction is then white."""
        height, width = case.shape
        if picture is None:
            image = tag("use", href=f"#i{case.image_hash}")
        else:
            image = tag("image", href=_jpeg(picture), width=width, height=height, preserveAspectRatio="none")
        # The truth is drawn wider, so that it still shows where the two agree.
        lines = _paths(case.truth, 2.6, TRUTH_COLOUR) + _paths(case.predicted, 1.6, None if picture is None else WHITE)
        drawn = tag("g", lines, transform="translate(.5 .5)")
        shape = {"viewBox": f"0 0 {width} {height}", "style": f"aspect-ratio:{self._aspect:.3f}"}
        return tag("svg.tile", image, drawn, role="img", aria_label=case.name, **shape)


def _jpeg(picture: np.ndarray) -> str:
    """As a data URL."""
    small = cv2.cvtColor(_shrunk(picture), cv2.COLOR_RGB2BGR)
    encoded = cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1]
    return f"data:image/jpeg;base64,{base64.b64encode(encoded.tobytes()).decode()}"


def _shrunk(picture: np.ndarray) -> np.ndarray:
    scale = min(1, LONGEST_SIDE / max(picture.shape[:2]))
    size = [max(1, round(side * scale)) for side in picture.shape[1::-1]]
    return cv2.resize(np.asarray(picture), size, interpolation=cv2.INTER_AREA)


def _paths(tracing: Tracing, width: float, colour: tuple[int, int, int] | None = None) -> list[Markup]:
    return [
        tag("path", d=path, stroke=_css(colour or class_colour(int(label))), stroke_width=width)
        for label, path in tracing.items()
    ]


def _css(colour: tuple[int, int, int]) -> str:
    return f"#{bytes(colour).hex()}"
