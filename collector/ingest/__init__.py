"""Turn files into captures. For a new kind of file, add a `Reader` module and list it in `READERS`."""

from collector.ingest import capture_file, parallel_shell, root, spool, sysinfo_csv
from collector.ingest.reader import Reader

#: The first reader that recognises a file reads it. Those that use `Input.text`, which is limited, are last.
READERS: tuple[Reader, ...] = (spool, root, parallel_shell, sysinfo_csv, capture_file)
