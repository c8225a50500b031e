"""Running a trained model, without torch: on one image (`segmenter`), or on files and folders (`batch`)."""
