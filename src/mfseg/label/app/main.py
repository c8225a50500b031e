"""With this file, a folder is an app for `monailabel start_server --app FOLDER`."""

from mfseg.label.application import LesionApp

__all__ = ["LesionApp"]
