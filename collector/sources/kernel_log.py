"""The source for a saved kernel log. It gives incidents, but no fields."""

from collector.sources.source import Source

KERNEL_LOG = Source(name="kernel-log", parse=lambda _: (), covers=())
