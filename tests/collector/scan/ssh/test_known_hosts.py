import os

from collector.scan.ssh.known_hosts import HostKey, KnownHosts, hashed_name


def test_hosts_that_share_a_key_are_found_in_any_order_and_again(tmp_path):
    key = HostKey("ssh-ed25519", "shared")
    lines = [f"{hashed_name(name, os.urandom(20))} {key.type} {key.base64}\n" for name in "abc"]
    (tmp_path / "known_hosts").write_text("".join(lines))
    file = KnownHosts(tmp_path / "known_hosts")

    assert [file.has(name, key) for name in "bacbxa"] == [True, True, True, True, False, True]
    assert [file.keys(name) for name in "abcx"] == [[key], [key], [key], []]
    assert not file.has("a", HostKey("ssh-ed25519", "other"))
