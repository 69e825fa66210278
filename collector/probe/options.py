"""What a collector asks of one run of the probe."""

from typing import Mapping, NamedTuple, Optional, Sequence

DEFAULT_SECONDS = 45.0


class Options(NamedTuple):
    """The options of one run. They must be plain values, since the script has them as Python literals."""

    root: str = "/"
    seconds: float = DEFAULT_SECONDS
    #: The digest of each section that the collector already has. The probe sends null for an unchanged one.
    stored_digests: Mapping[str, str] = {}
    #: Where the last scan stopped in the kernel's log.
    log_cursor: str = ""
    #: Keys of `run.OPT_IN`.
    opt_in: Sequence[str] = ()
    #: An explicit path for a vendor library, which is then not searched for.
    libraries: Mapping[str, str] = {}
    nvml: bool = True
    sudo: bool = False
    #: The site's extra fields, each as (name, "file" or "command", path or command line, seconds).
    #: None if there is no inventory to say which there are.
    extra: Optional[Sequence[Sequence[str]]] = None
    #: If this is set, the probe reads only these sections, and `pci`.
    only: Optional[Sequence[str]] = None
    #: The command that walks a fabric. Without it, nothing is sent into one.
    walk: Sequence[str] = ()
    #: Whether to print the capture in the frame of `wire.frame`, and not as plain JSON.
    framed: bool = False
