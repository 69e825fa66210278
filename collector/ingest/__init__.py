"""Turn files into captures. For a new kind of file, add a `Reader` module and list it in `READERS`."""

from collector.ingest import (
    amd_smi,
    bug_report,
    capture_file,
    compressed,
    mockup,
    node_list,
    nvidia_smi,
    parallel_shell,
    root,
    saved_log,
    saved_walk,
    spool,
    sysinfo_csv,
)
from collector.ingest.reader import Reader

#: The first reader that recognises a file reads it. The readers that use `Input.text` come last, since that
#: refuses a large file.
READERS: tuple[Reader, ...] = (
    mockup,
    spool,
    compressed,
    root,
    bug_report,
    parallel_shell,
    saved_walk,
    saved_log,
    nvidia_smi,
    amd_smi,
    sysinfo_csv,
    node_list,
    capture_file,
)
