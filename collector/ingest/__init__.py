"""Files in, captures out: one reader for each kind of file."""
