"""Turn the kernel's log lines into incidents. This package does no I/O."""
