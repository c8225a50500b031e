"""Runs whose model outlines what is brighter than a level, and images on which its Dice can be worked out."""

import json

import numpy as np
import onnx
import onnx.parser

from mfseg.data.splitting.perceptual_hash import perceptual_hash
from mfseg.reading import read
from mfseg.storage.files import write_json, write_text
from mfseg.storage.models import ONNX_FILE, RECORD_FILE, RECORD_KEY, ModelRecord
from mfseg.writing import write_picture

SIDE = 64
EXACT, NARROW = 150, 200
GRAPH = """<ir_version: 10, opset_import: ["" : 17]>
level (uint8[1, 64, 64, 3] image) => (float[1, 1, 64, 64] logits) <float level = {%d}> {
    pixels = Cast<to = 1>(image)
    grey = ReduceMean<axes = [3]>(pixels)
    first = Transpose<perm = [0, 3, 1, 2]>(grey)
    logits = Sub(first, level)
}"""


def write_steps(folder, count=8, seed=0):
    """Image n has a lesion 20 wide, of which `EXACT` finds all and `NARROW` finds 10 + n columns."""
    random = np.random.default_rng(seed)
    for number in range(count):
        image = random.integers(0, 100, (SIDE, SIDE), np.uint8)
        top, left = random.integers(4, 40, 2)
        image[top : top + 8, left : left + 20] = 175
        image[top : top + 8, left : left + 10 + number] = 250
        write_picture(folder / f"images/{number}.png", image)
        write_picture(folder / f"masks/{number}.png", np.uint8(255) * (image > EXACT))
    return folder


def narrow_dice(numbers):
    return np.mean([2 * (10 + number) / (30 + number) for number in numbers])


def level_run(folder, data, level, /, tested=range(8), seed=0, recipe=None, **state):
    """It was trained on the images that are not `tested`."""
    parts = {f"images/{n}.png": "test" if n in tested else "val" if n % 2 else "train" for n in range(8)}
    seen = [perceptual_hash(read(data / name)[0]) for name, part in parts.items() if part != "test"]
    record = ModelRecord({}, SIDE, "unit", ["lesion"], 0.5, 0, seen).to_json()
    write_text(folder / RECORD_FILE, record)
    model = onnx.parser.parse_model(GRAPH % level)
    onnx.helper.set_model_props(model, {RECORD_KEY: record})
    onnx.save(model, folder / ONNX_FILE)
    write_text(folder / "splits.csv", "image,split\n" + "".join(f"{name},{part}\n" for name, part in parts.items()))
    write_text(folder / "configs/train.yaml", json.dumps({"dataset_dir": str(data)}))
    write_text(folder / "history.csv", "epoch,train_loss,val_score,val_dice_mean\n1,2,,\n2,1,0.9,0.9\n3,0.5,0.8,0.8\n")
    facts = {"settings": {"seed": seed, "recipe": recipe or level}, "finished": True}
    write_json(folder / "run.json", facts | {"cost": {"parameters": level, "macs": 2e6, "latency_ms": 4}} | state)
    return folder
