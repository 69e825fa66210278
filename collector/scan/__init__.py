"""Probe many hosts at once. A new way to reach a host is a `Transport`, listed in `TRANSPORTS`."""

#: The classes are given by name, so that a scan imports only the transports that it uses.
TRANSPORTS = {
    "local": "collector.scan.local:Local",
    "ssh": "collector.scan.ssh:Ssh",
    "openssh": "collector.scan.ssh:Ssh",
    "slurm": "collector.scan.slurm:Slurm",
    "redfish": "collector.scan.redfish:Redfish",
}
#: By setting, the transports that run beside a host's own if it has that setting.
BESIDE = {"bmc": "redfish"}
