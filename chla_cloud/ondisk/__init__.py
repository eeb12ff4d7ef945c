"""Imagery that is already on disk, described as STAC items."""
