"""Imagery on disk, described as STAC items."""
