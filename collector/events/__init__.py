"""The kernel's log in, incidents out. No I/O."""
