"""Which annotations belong to which image: one reader for each format, chosen in `formats`."""
