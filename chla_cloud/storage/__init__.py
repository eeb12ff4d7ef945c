"""The output folder, on disk or on an object store: who may write to it, and how it changes safely."""
