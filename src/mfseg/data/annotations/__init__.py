"""Finding which annotations belong to which image. Each format has a reader, and `formats.FORMATS` lists them."""
