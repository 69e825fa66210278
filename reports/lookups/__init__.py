"""Direct questions to the archive: which hosts, scans and values it has, and where a value came from."""
