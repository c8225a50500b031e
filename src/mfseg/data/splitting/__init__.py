"""Dividing cases so that no patient, loop or copy lies on two sides."""
