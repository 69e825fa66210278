"""A saved log of the kernel's. It gives events, and no fact."""

from collector.sources.source import Source

KERNEL_LOG = Source(name="kernel-log", parse=lambda _: (), covers=())
