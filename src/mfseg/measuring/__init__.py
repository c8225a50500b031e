"""Sizes and shapes of lesions."""
