"""The engine that derives changes: what was known and a snapshot in, changes out. It does no I/O."""
