"""The fixed water mask: what each pixel is for the whole record."""
