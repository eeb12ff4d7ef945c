"""Statistics of arrays and tables. They know nothing of files or jobs."""
