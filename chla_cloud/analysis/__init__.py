"""Statistics along the time dimension of any DataArray."""
