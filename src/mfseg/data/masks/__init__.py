"""From the values stored in masks to lesions and classes."""
