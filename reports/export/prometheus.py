"""The fleet in Prometheus's text format, for node_exporter's textfile collector."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from collector.schema import Gpu, Host, Nic, Port, R, Record, Value, plain
from db.changes.history import KnownFacts
from reports.audit.findings import Finding
from reports.audit.fleet_state import FleetState

Sample = tuple[Mapping[str, Value], object]

#: The labels of each `inv_SUBJECT_info`.
INFO: dict[type[Record], tuple[str, ...]] = {
    Host: (
        "hostname",
        "system_product",
        "cpu_model",
        "distro",
        "kernel",
        "bios_version",
        "rocm_version",
        "ofed_version",
    ),
    Gpu: ("vendor", "model", "serial", "uuid", "vbios", "driver_version"),
    Nic: ("name", "driver", "board_id", "firmware"),
}

#: Each gauge's subject, attribute and scale. Error counts are gauges too, since a swap can lower them.
GAUGES: dict[str, tuple[type[Record], str, float]] = {
    "inv_host_gpus": (Host, "gpu_count", 1),
    "inv_host_memory_bytes": (Host, "memory_bytes", 1),
    "inv_host_reboot_pending": (Host, "reboot_pending", 1),
    "inv_gpu_memory_bytes": (Gpu, "memory_bytes", 1),
    "inv_gpu_pcie_lanes": (Gpu, "pcie_width", 1),
    "inv_gpu_power_limit_watts": (Gpu, "power_cap_watts", 1),
    "inv_gpu_corrected_errors": (Gpu, "ecc_corrected", 1),
    "inv_gpu_uncorrected_errors": (Gpu, "ecc_uncorrected", 1),
    "inv_port_rate_bytes_per_second": (Port, "rate", 1e9 / 8),
}


def exposition(state: FleetState, findings: Iterable[Finding], hosts: set[str]) -> str:
    """Return the metrics of some hosts: their status, their findings, their facts and their gauges."""
    known = {host: facts for host, facts in state.known.items() if host in hosts}
    lines = [
        *_status_metrics(state, known, hosts),
        *_finding_metrics(findings, hosts),
        *_info_metrics(known),
        *_gauge_metrics(known),
    ]
    return "".join(lines)


def _status_metrics(state: FleetState, known: Mapping[str, KnownFacts], hosts: set[str]) -> Iterator[str]:
    """Yield the metrics that say whether each host answered, and when it was last read."""
    up = [
        ({"host": host}, last.failure is None) for host, last in sorted(state.tried.items()) if host in hosts
    ]
    yield from _metric("inv_host_up", "Whether the last try to read the host worked", up)
    seen = [({"host": host}, facts.seen_at and facts.seen_at.timestamp()) for host, facts in known.items()]
    yield from _metric("inv_host_last_seen_timestamp_seconds", "When the host was last read", seen)


def _finding_metrics(findings: Iterable[Finding], hosts: set[str]) -> Iterator[str]:
    """Return the lines of the metric `inv_findings`, which counts findings by host and rule."""
    counts = Counter((finding.host, finding.rule) for finding in findings if finding.host in hosts)
    samples = [
        ({"host": host, "rule": rule.name, "severity": rule.severity.value}, count)
        for (host, rule), count in counts.items()
    ]
    return _metric("inv_findings", "Findings of inv audit", samples)


def _info_metrics(known: Mapping[str, KnownFacts]) -> Iterator[str]:
    """Yield the `inv_..._info` metrics, whose labels describe each host, GPU and NIC."""
    for subject, names in INFO.items():
        samples = []
        for labels, record in _records(known, subject):
            samples.append((labels | {name: getattr(record, name) for name in names}, 1))
        description = f"Describes each {subject.subject} in its labels. The value is always 1"
        yield from _metric(f"inv_{subject.subject}_info", description, samples)


def _gauge_metrics(known: Mapping[str, KnownFacts]) -> Iterator[str]:
    """Yield the numeric metrics, such as memory sizes and error counts, and whether each port is up."""
    for metric, (subject, name, scale) in GAUGES.items():
        samples = []
        for labels, record in _records(known, subject):
            value = _present(record, name)
            if plain(value) is not None:
                samples.append((labels, value * scale))
        yield from _metric(metric, subject.declared()[name].help, samples)
    states = [(labels, port.state == "up") for labels, port in _records(known, Port) if port.state]
    yield from _metric("inv_port_up", "Whether the port is up, and so can carry traffic", states)


def _records(known: Mapping[str, KnownFacts], subject: type[R]) -> Iterator[tuple[dict[str, Value], R]]:
    """Yield (labels, record) for each record of a subject on all hosts. The labels identify the record."""
    for host, facts in known.items():
        for record in facts.records(subject):
            yield {"host": host, **{key: getattr(record, key) for key in subject.keys}}, record


def _present(record: Record, name: str) -> Any:
    """Return a record's value for a gauge.

    A port that is not up has no rate, though its record keeps the last known rate.
    """
    is_idle = isinstance(record, Port) and name == "rate" and record.state not in ("up", None)
    return None if is_idle else getattr(record, name)


def _metric(name: str, help: str, samples: Iterable[Sample]) -> Iterator[str]:
    """Yield the lines of one gauge. Labels whose values are unknown are left out."""
    yield f"# HELP {name} {help}\n# TYPE {name} gauge\n"
    for labels, value in samples:
        written = ",".join(
            f'{key}="{_escape(str(text))}"' for key, text in labels.items() if plain(text) is not None
        )
        yield f"{name}{{{written}}} {int(value) if isinstance(value, bool) else value}\n"


def _escape(text: str) -> str:
    return text.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")
