"""The sources that an observation can come from."""
