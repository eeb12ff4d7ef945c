"""Which pixels are clear water. Array kernels only: no files, no Dask."""
