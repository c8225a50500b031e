"""The MONAI Label app. Only `application`, `datastore`, `tasks` and `server` import MONAI Label itself."""
