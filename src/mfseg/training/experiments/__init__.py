"""Many trainings, over variants, seeds and folds."""
