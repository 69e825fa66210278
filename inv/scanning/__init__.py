"""The steps of `inv scan`: choose the hosts, and store their answers as they arrive."""
