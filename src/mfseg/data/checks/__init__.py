"""Testing the way that a data set was read against its pixels, and each mask against the others."""
