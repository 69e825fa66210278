"""A host's hardware and versions in a dozen lines, for the summary of `inv show`."""

from collections import Counter
from typing import NamedTuple

from collector.schema import ABSENT, Record, fields
from db.changes.history import KnownFacts
from reports import phrases


class Topic(NamedTuple):
    title: str
    #: By field, the phrase for its value. All the fields are of one subject.
    phrases: dict[str, str]
    #: True if its text says how many devices are alike.
    is_counted: bool = False


TOPICS = (
    Topic("system", {"host.system_product": "{}", "host.system_serial": "serial {}"}),
    Topic("firmware", {"host.bios_version": "BIOS {}", "host.bmc_firmware": "BMC {}"}),
    Topic("OS", {"host.distro": "{}", "host.kernel": "kernel {}"}),
    Topic("CPU", {"host.cpu_model": "{}", "host.cpu_cores": "{} cores"}),
    Topic("memory", {"host.memory_bytes": "{}", "host.dimm_count": "{} DIMMs"}),
    Topic("GPUs", {"gpu.model": "{}", "gpu.vbios": "VBIOS {}"}, is_counted=True),
    Topic("driver", {"gpu.driver": "{}", "gpu.driver_version": "version {}"}),
    Topic("toolkit", {"host.rocm_version": "ROCm {}", "host.cuda_toolkit": "CUDA {}"}),
    Topic("NICs", {"nic.chip": "{}", "nic.driver": "{}", "nic.firmware": "firmware {}"}, is_counted=True),
    Topic("ports", {"port.link_layer": "{}", "port.state": "{}", "port.rate": "{}"}, is_counted=True),
    Topic("disks", {"disk.model": "{}"}, is_counted=True),
    Topic("scheduler", {"scheduler.name": "{}", "scheduler.state": "{}", "scheduler.reason": "{}"}),
)


def of_host(known: KnownFacts) -> dict[str, list[str]]:
    """Return, for each topic, a text for each kind of device that the host has, the commonest first."""
    overview = {}
    for topic in TOPICS:
        subject = fields.find(next(iter(topic.phrases))).subject
        kinds = Counter(_describe(record, topic, known) for record in known.records(subject))
        if topic.is_counted:
            overview[topic.title] = [f"{count} x {text or 'unknown'}" for text, count in kinds.most_common()]
        else:
            overview[topic.title] = list(filter(None, kinds))
    return {title: texts for title, texts in overview.items() if texts}


def _describe(record: Record, topic: Topic, known: KnownFacts) -> str:
    """Return a record's known values in words, and say if some were not read the last time."""
    words, is_stale = [], False
    for name, phrase in topic.phrases.items():
        field = fields.find(name)
        value = field.value(known.facts, record)
        if value is not None and value is not ABSENT:
            words.append(phrase.format(phrases.value(name, value)))
            is_stale |= field.cell(record) in known.stale
    text = ", ".join(words)
    return f"{text} (last known)" if is_stale else text
