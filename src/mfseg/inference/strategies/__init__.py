"""Ways to run a model on a picture. Each is an `Outliner`, and may be built on other outliners."""
