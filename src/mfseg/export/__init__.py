"""Writing a trained network for other runtimes."""

from mfseg.export.onnx_file import export_onnx

__all__ = ["export_onnx"]
