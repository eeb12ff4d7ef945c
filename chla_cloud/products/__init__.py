"""The chain of a job's products, and the loop that brings them up to date."""
