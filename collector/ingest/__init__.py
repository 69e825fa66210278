"""Files in, captures out. A new kind of file is a module here that is a `Reader`, listed in `READERS`."""

from collector.ingest import capture_file, parallel_shell, root, spool, sysinfo_csv
from collector.ingest.reader import Reader

#: The first that recognises a file reads it. Those that take files of any size come before those of text.
READERS: tuple[Reader, ...] = (spool, root, parallel_shell, sysinfo_csv, capture_file)
