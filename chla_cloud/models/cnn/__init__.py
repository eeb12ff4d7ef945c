"""Convolutional networks on patches of pixels."""
