"""Probe many hosts at once. A new way to reach a host is a `Transport`, listed in `TRANSPORTS`."""

#: The classes are given by name, so that a scan imports only the transports that it uses.
TRANSPORTS = {
    "local": "collector.scan.local:Local",
    "ssh": "collector.scan.ssh:Ssh",
    "openssh": "collector.scan.ssh:Ssh",
    "slurm": "collector.scan.slurm:Slurm",
    "redfish": "collector.scan.redfish:Redfish",
}
#: Maps a setting to a transport. If a host has that setting, the transport runs in addition to the host's
#: own.
BESIDE = {"bmc": "redfish"}
