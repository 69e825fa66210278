"""The reports: they read the archive, and return data for the commands to print."""
