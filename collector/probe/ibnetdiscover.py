"""Walk an InfiniBand fabric. This runs only where the inventory's `fabrics:` asks for it."""

import os
import shutil

from . import command
from .section import Section

PROGRAM = "ibnetdiscover"
MAX_BYTES = 48 * 1024 * 1024


def walk(section: Section) -> None:
    """Run `ibnetdiscover`, under sudo if needed, and keep all its output or the reason why it failed.

    Its stderr is kept too, since only that shows whether a missing switch is gone or just did not answer.
    """
    path = os.environ.get("PATH", "") + os.pathsep + command.PATH
    program = shutil.which(PROGRAM, path=path)
    if program is None:
        section.unread[PROGRAM] = f"error: there is no {PROGRAM}; install infiniband-diags"
        return
    arguments = [program, *section.job.options.walk[1:]]
    if os.geteuid() != 0 or shutil.which("sudo", path=path):
        arguments = ["sudo", "-n", *arguments]
    seconds = section.job.options.seconds
    try:
        output = command.output_of(section, arguments, seconds, limit=MAX_BYTES, path=path, with_errors=True)
    except command.CommandError as error:
        section.unread[PROGRAM] = str(error)
        return
    section.keep(PROGRAM, output.decode("utf-8", "replace"))
