"""Run the commands of docs/tutorial.md, and make its pictures in docs/pictures from what they write.

python scripts/tutorial_pictures.py [--browser PROGRAM] [--keep DIR]

The report is photographed by Chromium or Chrome, without a window.
"""

import argparse
import contextlib
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image, ImageChops

from mfseg.cli import main as mfseg
from mfseg.data.inspection.contact_sheet import CAPTION, TILE

DOCS = Path(__file__).resolve().parents[1] / "docs"
PICTURES = DOCS / "pictures"
BROWSERS = ("chromium", "chromium-browser", "google-chrome")
BROWSER_OPTIONS = (
    "--headless --disable-gpu --hide-scrollbars --no-first-run --window-size=1100,1000 "
    "--disable-quic --disable-background-networking --disable-component-update --disable-sync"
)
JPEG_QUALITY, PNG_COLOURS, MARGIN = 70, 64, 12
# Each picture of the report is made by hiding the rest of the page.
HIDDEN_FOR_TOP = "section:nth-of-type(n+2)"
HIDDEN_FOR_WORST_CASES = "body > :not(section:nth-of-type(2)), h2, .quiet, .tiles ~ *"


def run_tutorial() -> None:
    for command in re.findall(r"^```\nmfseg (.*)", (DOCS / "tutorial.md").read_text(encoding="utf-8"), re.MULTILINE):
        print(f"\n$ mfseg {command}", flush=True)
        if status := mfseg(shlex.split(command)):
            sys.exit(status)


def screenshot(browser: str, page: Path, hidden: str) -> Image.Image:
    """The page without the elements that the CSS selector `hidden` matches, cropped to what is left."""
    with TemporaryDirectory() as scratch:
        part, shot = Path(scratch, "part.html"), Path(scratch, "shot.png")
        html = page.read_text(encoding="utf-8").replace("</style>", f"{hidden} {{ display: none; }}</style>")
        part.write_text(html, encoding="utf-8")
        # As root, Chromium starts only without its sandbox.
        as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
        files = [f"--user-data-dir={scratch}/profile", f"--screenshot={shot}", part.as_uri()]
        subprocess.run([browser, *BROWSER_OPTIONS.split(), *as_root, *files], check=True, capture_output=True)
        picture = Image.open(shot).convert("RGB")
    _, top, _, bottom = ImageChops.invert(picture).getbbox()
    return picture.crop((0, max(top - MARGIN, 0), picture.width, min(bottom + MARGIN, picture.height)))


def make_pictures(demo: Path, browser: str) -> None:
    PICTURES.mkdir(exist_ok=True)
    report = demo / "scores/report.html"
    screenshot(browser, report, HIDDEN_FOR_TOP).quantize(PNG_COLOURS).save(PICTURES / "report.png", optimize=True)
    overlays = [Image.open(file).convert("RGB") for file in sorted((demo / "results/overlays").glob("*.png"))[:4]]
    photographs = {
        "contact_sheet": Image.open(demo / "checks/contact_sheet.jpg").crop((0, 0, 4 * TILE, 2 * (TILE + CAPTION))),
        "worst_cases": screenshot(browser, report, HIDDEN_FOR_WORST_CASES),
        "overlays": Image.fromarray(np.hstack(overlays)),
    }
    for name, picture in photographs.items():
        # Subsampled colour would smear the thin outlines.
        picture.save(PICTURES / f"{name}.jpg", quality=JPEG_QUALITY, subsampling=0, optimize=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--browser", default=next(filter(shutil.which, BROWSERS), None), metavar="PROGRAM")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="run the commands in this folder, and keep it")
    args = parser.parse_args()
    if not args.browser:
        parser.error("neither Chromium nor Chrome was found; give --browser")
    with TemporaryDirectory() as scratch:
        folder = (args.keep or Path(scratch)).resolve()
        folder.mkdir(exist_ok=True)
        with contextlib.chdir(folder):
            run_tutorial()
        make_pictures(folder / "demo", args.browser)


if __name__ == "__main__":
    main()
