"""Snapshots in, history out: the archive's tables, and how they are written and read."""
