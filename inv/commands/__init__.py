"""One module a command: its options, its help, and the calls that do its work.

Commands import their work inside their functions. With all of it imported at the start, `inv --help` and
each press of the Tab key would take over a second, and not a fifth of one.
"""
