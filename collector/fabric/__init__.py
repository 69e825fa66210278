"""Parse walks of an InfiniBand fabric into switches and cables. This package does no I/O."""
