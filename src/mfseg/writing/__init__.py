"""Results in the forms that people and other programs open."""

from mfseg.writing.pictures import overlay, write_picture

__all__ = ["overlay", "write_picture"]
