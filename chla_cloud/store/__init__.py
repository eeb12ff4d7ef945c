"""The output folder, on disk or in a bucket: who may write to it, how it changes safely, and its Zarr stores."""
