"""What `mfseg inspect` shows of a data set."""
