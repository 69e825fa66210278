"""An answer that hosts share must be the one that ssh would have given each."""

import subprocess

import pytest

from collector.scan.attempt import Attempt
from collector.scan.ssh import config_cache
from collector.scan.ssh.config_cache import ConfigCache, Query

NAMES = [f"gpu{number:02d}" for number in range(1, 25)] + ["GPU25", "Login1", "login2", "10.0.0.1", "::0001"]

#: Each configuration, and whether it lets most hosts share an answer.
CONFIGS = {
    "": True,
    "User ops\nProxyCommand nc %h %p\nIdentityFile ~/keys/one": True,
    "HostName 127.0.0.1": True,
    "Host gpu1? !gpu15\n  Port 2222\nHost=login*\n  ProxyJump gate\nhOsT gpu22 GPU25\n  User other": True,
    "Host gpu07\n  Include {folder}/more": True,
    "Include {folder}/mo*": True,
    "Match final all\n  Compression yes\nHost 10.1.0.2?\n  Port 2222": True,
    "HostName %h.cluster": False,
    "UserKnownHostsFile /keys/%n": False,
    "ControlPath /run/%C": False,
    "Match host gpu2*\n  Port 2222": False,
    'Match exec "test %n = gpu20"\n  Port 2222': False,
    'Host "gpu20"\n  Port 2222': False,
    '"Host" gpu20\n  Port 2222': False,
    "HostName gpu01": True,
    "ProxyJump %h-gate": False,
    "UserKnownHostsFile /keys/%k": False,
    "Host gpu0*\n  UserKnownHostsFile %d/%u": True,
    "CanonicalizeHostname no": True,
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "with_addresses"),
    [(text, False) for text in CONFIGS] + [(text, True) for text in CONFIGS if not text or "final" in text],
)
def test_each_host_gets_what_ssh_says_of_it(tmp_path, monkeypatch, text, with_addresses):
    config = tmp_path / "config"
    config.write_text(text.format(folder=tmp_path) + "\n")
    (tmp_path / "more").write_text("Port 2022\nHost gpu19\n  User nineteen\n")
    asked, child = [], config_cache.ChildProcess
    monkeypatch.setattr(config_cache, "ChildProcess", lambda *arguments: asked.append(1) or child(*arguments))
    answers = ConfigCache()
    for number, name in enumerate(NAMES):
        question = Query(("-F", str(config)), name, f"10.1.0.{number}" if with_addresses else None)
        answer = answers.get(question, Attempt(60))
        said = subprocess.check_output(
            ["ssh", "-G", *question.arguments(), name], text=True, stderr=subprocess.DEVNULL
        )
        lines = {f"{key} {value}".strip() for key, values in answer.items() for value in values}
        assert lines | {f"host {name}"} == {*map(str.strip, said.splitlines()), f"host {name}"}
    assert (len(asked) < len(NAMES) / 2) == CONFIGS[text], len(asked)
