"""The import rule of docs/architecture.md, read off the source, so that imports inside functions count too."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
HEAVY = {"torch", "monai", "ignite", "mlflow", "monailabel", "onnxscript"}
UPPER = {"training", "export", "comparing", "label", "cli", "__main__"}
MAPPED = {"networks", "transforms", "bundles"}
CORE = {path.stem for path in (ROOT / "src/mfseg").iterdir()} - UPPER - {"__pycache__", "py"}
# Of mfseg's parts and the heavy libraries, what each may import.
ALLOWED = {
    "core": CORE,
    "networks": {"networks", "torch", "monai"},
    "transforms": CORE | {"transforms", "torch", "monai"},
    "bundles": set(),
}


def imported(source):
    """Heavy libraries by their names, and mfseg's parts by theirs."""
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            names += [f"{node.module}.{alias.name}" for alias in node.names]
    parts = (name.removeprefix("mfseg.").split(".")[0] for name in names if name.split(".")[0] in HEAVY | {"mfseg"})
    return set(parts) & (HEAVY | UPPER | MAPPED | CORE)


def files_of(layer):
    if layer != "core":
        return list((ROOT / layer.replace("bundles", "monai_bundles")).rglob("*.py"))
    package = ROOT / "src/mfseg"
    return [file for file in package.rglob("*.py") if Path(file.relative_to(package).parts[0]).stem in CORE]


@pytest.mark.parametrize("layer", ALLOWED)
def test_a_layer_imports_only_what_it_may(layer):
    assert files_of(layer)
    found = {file: imported(file.read_bytes()) - ALLOWED[layer] for file in files_of(layer)}
    assert not {str(file): names for file, names in found.items() if names}


def test_every_form_of_import_is_seen():
    source = "import numpy, torch.nn\nfrom mfseg import cli\ndef late():\n    from mfseg.training.step import Step"
    assert imported(source) == {"torch", "cli", "training"}
