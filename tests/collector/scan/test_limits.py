"""Input past a limit is refused in one line. Where reaching a limit would be slow, the test lowers it."""

import base64
import zlib

import pytest

from collector import capture
from collector.errors import HostError, Reason
from collector.probe import wire
from collector.scan import remote
from collector.scan.attempt import Attempt
from collector.scan.local import Local


def test_an_endless_answer():
    sizes = []

    def receive(size):
        sizes.append(size)
        return b"y" * size

    with pytest.raises(HostError, match="the answer is over 16 MiB") as raised:
        remote.read(receive, Attempt(60))
    assert raised.value.reason is Reason.ENDLESS
    assert sum(sizes[:-1]) <= remote.MAX_ANSWER_BYTES


def test_what_an_answer_unpacks_to(site, monkeypatch):
    payload = base64.b64encode(zlib.compress(bytes(capture.MAX_CAPTURE_BYTES + 1), 1))
    monkeypatch.setattr(Local, "run", lambda *_: wire.BEGIN + payload + wire.END)
    site.inventory(hosts=["node"])
    result = site.run("scan")
    assert result.status == 2
    assert "the host's answer unpacks to over 64 MiB" in result.out + result.err
    assert [row["status"] for row in site.json("hosts")] == ["bad_answer"]
