"""Safe writing, locks, and the formats that mfseg stores: models, run folders and results folders."""
