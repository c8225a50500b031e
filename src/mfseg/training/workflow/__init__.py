"""Running a bundle's config. Nothing outside this package knows MONAI's config parser."""
