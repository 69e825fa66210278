"""What a collector asks of one run of the probe."""

from typing import Mapping, NamedTuple, Optional, Sequence

DEFAULT_SECONDS = 45.0


class Options(NamedTuple):
    """Plain values only: they travel in the script as Python literals, and never meet a shell."""

    root: str = "/"
    seconds: float = DEFAULT_SECONDS
    #: The digest of each section that the collector has already. Those are answered with null.
    held: Mapping[str, str] = {}
    #: Keys of `run.OPT_IN`.
    opt_in: Sequence[str] = ()
    #: The path of each vendor library that is not to be searched for.
    libraries: Mapping[str, str] = {}
    nvml: bool = True
    sudo: bool = False
    #: The site's own facts, each as (name, "file" or "command", path or command line, seconds).
    #: None if there is no inventory to say which there are.
    extra: Optional[Sequence[Sequence[str]]] = None
    #: Answer with these sections alone.
    only: Optional[Sequence[str]] = None
    framed: bool = False
