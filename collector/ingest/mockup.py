"""Read a Redfish mockup, as DMTF's tools make one: a folder for each resource, with an index.json."""

from functools import partial
from urllib.parse import unquote

from collector.errors import HostError, InputError
from collector.ingest.reader import FileCapture, Input
from collector.probe.root import Root
from collector.redfish import crawl
from collector.redfish.evidence import ROOT
from collector.redfish.systems import Wanted
from collector.redfish.tree import MAX_ANSWER_BYTES, UnreadError, parse_answer

KIND = "a Redfish mockup"


def recognises(file: Input) -> bool:
    """Return whether the file is a mockup's folder. The reader `root` handles a mockup in a tarball."""
    return file.is_folder and base_of(Root(str(file.path))) is not None


def read(file: Input) -> list[FileCapture]:
    return read_root(Root(str(file.path)), file)


def base_of(root: Root) -> str | None:
    """Return the folder that holds the Redfish service root, or None if this is not a mockup."""
    for folder in (ROOT, "/v1", ""):
        try:
            index = root.read(f"{folder}/index.json")
        except OSError:
            continue
        if folder == ROOT or b"RedfishVersion" in index:
            return folder
    return None


def read_root(root: Root, file: Input) -> list[FileCapture]:
    """Crawl a mockup as if it were a live BMC, and return its capture."""
    fetch = partial(_fetch, root, base_of(root) or "")
    host = file.host or file.label or file.stem
    try:
        capture = crawl.capture(fetch, Wanted(host, partial(file.serial_of, host)), may_expand=False)
    except HostError as error:
        raise InputError(f"the mockup cannot be read: {error.detail}") from error
    return [FileCapture(capture, dated=False)]


def _fetch(root: Root, folder: str, path: str) -> object:
    """Return the JSON of the resource at a Redfish path. `folder` holds the service root."""
    try:
        for name in filter(None, path[len(ROOT) :].split("/")):
            # Some BMCs spell one path in several ways.
            names = root.listdir(folder or "/")
            other_spellings = (
                candidate for candidate in names if unquote(candidate).lower() == unquote(name).lower()
            )
            folder += "/" + (name if name in names else next(other_spellings, name))
        data = root.read(f"{folder}/index.json")
    except OSError as error:
        raise UnreadError("not found (404)") from error
    if len(data) > MAX_ANSWER_BYTES:
        raise UnreadError(f"its answer is over {MAX_ANSWER_BYTES >> 20} MiB")
    return parse_answer(data)
