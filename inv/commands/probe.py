from pathlib import Path
from typing import Annotated, Literal

import typer

from collector.errors import InputError
from inv import options


def probe(
    root: Annotated[
        Path,
        typer.Option(
            metavar="DIR", help="Read the host's files from this folder, as if it were /.", readable=False
        ),
    ] = Path("/"),
    script: Annotated[
        bool,
        typer.Option(
            "--script",
            help="Print the probe's script instead of running it. A host can run that with `python3 -`.",
        ),
    ] = False,
    opt_in: options.With = None,
    format: Annotated[
        Literal["json"], typer.Option("--format", help="The output format. A capture is always JSON.")
    ] = "json",
) -> None:
    """Print this machine's capture.

    \b
    Example: inv probe --script | ssh gpu001 python3 - > gpu001.json
    Exit codes: 0 fine; 2 bad input.
    """
    from collector.probe.options import Options
    from collector.probe.root import Root
    from collector.probe.run import NotARootError, take_capture
    from collector.probe.wire import canonical
    from collector.scan.script import readable_script

    asked = Options(str(root), opt_in=list(map(str, opt_in or ())))
    if script:
        print(readable_script(asked), end="")
        return
    try:
        print(canonical(take_capture(Root(str(root)), asked)).decode())
    except NotARootError as error:
        raise InputError(f"{root}: {error}") from error
