"""Probe many hosts at once. A new way to reach a host is a `Transport`, listed in `TRANSPORTS`."""

#: By name, so that a scan imports only those that it uses.
TRANSPORTS = {
    "local": "collector.scan.local:Local",
    "ssh": "collector.scan.ssh:Ssh",
    "openssh": "collector.scan.ssh:Ssh",
    "slurm": "collector.scan.slurm:Slurm",
}
