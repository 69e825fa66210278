"""The `inv` commands in a line of shell, as help and the manual show them."""

import re
import shlex
from itertools import groupby, takewhile

from inv import cli

PROGRAM = re.compile(r"(.*/)?(fleet)?inv")


def commands_in(line):
    """The arguments of each, whether it stands alone, in a pipeline, in a crontab or in a unit file."""
    line = re.sub(r"^(\$ |ExecStart=|([\d*/,-]+ +){5})|2>&1", "", line.strip())
    if not re.search(r"(^|[|&;] *|=\S* +)(\S*/)?(fleet)?inv ", line):
        return []
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    found = []
    for _, words in groupby(lexer, key=lambda word: word in ("|", "&&", ";")):
        words = list(takewhile(lambda word: word not in (">", ">>", "<"), words))
        while words and re.match(r"[A-Z_]+=", words[0]):
            del words[0]
        if words and PROGRAM.fullmatch(words[0]):
            found.append(words[1:])
    return found


def every_command(command=None, path=()):
    command = command or cli._command()
    yield path
    for name, each in getattr(command, "commands", {}).items():
        yield from every_command(each, (*path, name))


def parse(arguments):
    """Check the options and arguments as a run would, and give their values. Nothing is run."""
    command, arguments = cli._command(), list(arguments)
    while hasattr(command, "commands") and not arguments[0].startswith("-"):
        command = command.commands[arguments.pop(0)]
    # These act as soon as they are parsed.
    if arguments in (["--help"], ["--install-completion"]):
        assert arguments == ["--help"] or any(arguments[0] in each.opts for each in command.params)
        return {}
    return command.make_context("inv", arguments).params
