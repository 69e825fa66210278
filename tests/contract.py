"""What scripts can depend on, as data: the interface, and the answers that commands give."""

import contextlib
import csv
import inspect
import io
import json
import os
import shlex
import time
from enum import EnumType
from typing import get_args, get_type_hints
from unittest import mock

import inv
from collector.errors import Reason
from inv import cli
from inv.options import Exit
from reports.audit import rules

#: Keys whose values are for people, and so may be worded otherwise. Answers keep only the keys.
PROSE = {"advice", "detail", "formula", "help", "notes", "problem", "summary", "warnings"}


@contextlib.contextmanager
def in_utc():
    try:
        with mock.patch.dict(os.environ, TZ="UTC"):
            time.tzset()
            yield
    finally:
        time.tzset()


def answer(line):
    """Run a command in the current folder. CSV comes back as rows by column, and JSON as it is."""
    out = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True)
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(io.StringIO()):
        status = int(cli.run(shlex.split(line)))
    text = out.buffer.getvalue().decode()
    if text.startswith(("{", "[")):
        return {"status": status, "json": json.loads(text, object_hook=_without_prose)}
    if "prometheus" in line:
        return {"status": status, "samples": dict(_samples(text))}
    if line.startswith("export") or "--format csv" in line:
        return {"status": status, "csv": list(map(_without_prose, csv.DictReader(io.StringIO(text))))}
    return {"status": status, "text": text}


def _without_prose(row):
    return row | dict.fromkeys(PROSE & row.keys())


def _samples(text):
    return (line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#"))


def interface():
    """The current folder must have an archive with an AMD host called gpu1."""
    frames = {name: inv.table(name, "gpu1", readings=True) for name in inv.tables()}
    fields = answer("fields --format json")["json"]
    return {
        "commands": _command(cli._command()),
        "exit codes": {each.name: each.value for each in Exit},
        "failures": dict.fromkeys(each.value for each in Reason),
        "rules": {rule.name: rule.severity.value for rule in rules.ALL if rule not in rules.UNPROVEN},
        "fields": {
            row["field"]: f"{row['kind']} {row['type']} {row['unit'] or ''}".strip() for row in fields
        },
        "keys of a field": dict.fromkeys(fields[0]),
        "columns": {name: frame.dtypes.map(str).to_dict() for name, frame in frames.items()},
        "python": {name: _signature(getattr(inv, name)) for name in inv.__all__},
    }


def _command(command):
    hints = get_type_hints(command.callback)
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    named = {f"argument {place}": each for place, each in enumerate(arguments, 1)}
    named |= {flag: each for each in command.params if each not in arguments for flag in each.opts}
    return {name: _parameter(each, hints.get(each.name)) for name, each in named.items()} | {
        name: _command(each) for name, each in getattr(command, "commands", {}).items()
    }


def _parameter(parameter, hint):
    """Only what it allows, so that allowing more is an addition."""
    traits = {
        "optional": not parameter.required,
        "switch": getattr(parameter, "is_flag", False),
        "repeatable": parameter.multiple or parameter.nargs == -1,
        "variable": parameter.envvar,
        "default": parameter.default and str(parameter.default),
        "choices": dict.fromkeys(_choices(hint)),
    }
    return {name: value for name, value in traits.items() if value}


def _choices(hint):
    """The words of an enumeration or a Literal, however deep in the annotation."""
    if isinstance(hint, str):
        return [str(hint)]
    parts = hint if isinstance(hint, EnumType) else get_args(hint)
    return [word for part in parts for word in _choices(part)]


def _signature(member):
    if isinstance(member, type):
        return dict.fromkeys(base.__name__ for base in member.__mro__[1:])
    return {
        name: _argument(place, each)
        for place, (name, each) in enumerate(inspect.signature(member).parameters.items(), 1)
    }


def _argument(place, parameter):
    found = {} if parameter.kind is parameter.KEYWORD_ONLY else {"place": place}
    return found if parameter.default is parameter.empty else found | {"default": repr(parameter.default)}


def breaches(old, new, path=""):
    """What has gone or changed. A mapping may gain keys; a row more in a list is a false alarm."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            if key not in new:
                yield f"{path}/{key} is gone"
            else:
                yield from breaches(value, new[key], f"{path}/{key}")
    elif isinstance(old, list) and isinstance(new, list):
        if len(old) != len(new):
            yield f"{path} had {len(old)} rows, and has {len(new)}"
        else:
            for place, pair in enumerate(zip(old, new, strict=True)):
                yield from breaches(*pair, f"{path}/{place}")
    elif (type(old), old) != (type(new), new):
        yield f"{path} was {old!r}, and is {new!r}"
