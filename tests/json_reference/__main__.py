"""Print docs/reference/json.md."""

import contextlib
import os
import tempfile

from tests import json_reference

for name in ("INV_DB", "INV_INVENTORY"):
    os.environ.pop(name, None)
with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
    answers = json_reference.real_answers()
print(json_reference.page(answers), end="")
