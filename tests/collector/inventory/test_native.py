import pytest

from collector.inventory.load import load
from collector.inventory.model import Expectation, Target
from tests import PROJECT

WHOLE = """\
defaults: {user: ops, timeout: 30, labels: {site: north}}
hosts:
  - login[1-2]
  - {name: localhost, transport: local, root: host}
  - {name: gpu002, user: me, port: 2222, identity_file: keys/ops, root: /host, labels: {rack: "007"}}
groups:
  mi300x:
    hosts: ["gpu[001-003]"]
    user: gpu
    labels: {rack: r12, burned_in: no}
    expect:
      host.gpu_count: 8
      gpu.driver_version: [6.10, ">=6.12"]
  spare: [gpu003]
waive:
  - {hosts: "@mi300x!gpu002", field: "gpu.*_partition", until: 2027-01-31, reason: the prolog}
"""


def read(tmp_path, content):
    (tmp_path / "inventory.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return load(tmp_path / "inventory.yaml")


def test_every_key(tmp_path):
    inventory = read(tmp_path, WHOLE)
    targets, fleet = inventory.targets, inventory.fleet
    assert list(targets) == ["login1", "login2", "localhost", "gpu002", "gpu001", "gpu003"]
    assert [targets[name].user for name in ("login1", "gpu001", "gpu002")] == ["ops", "gpu", "me"]
    assert targets["gpu002"] == Target(
        "gpu002", port=2222, user="me", identity_file=str(tmp_path / "keys/ops"), root="/host", timeout=30
    )
    assert targets["localhost"].root == str(tmp_path / "host")
    assert fleet.labels["gpu002"] == {"site": "north", "rack": "007", "burned_in": "no"}
    assert fleet.groups["spare"] == ["gpu003"]
    assert fleet.expectations[1] == Expectation(
        fleet.groups["mi300x"], "gpu.driver_version", ["6.10", ">=6.12"]
    )
    assert fleet.waivers[0].hosts == ["gpu001", "gpu003"]
    assert type(fleet).from_json(fleet.to_json()) == fleet


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows(tmp_path, encoding):
    assert read(tmp_path, WHOLE.replace("\n", "\r\n").encode(encoding)) == read(tmp_path, WHOLE)


def test_names_stay_text(tmp_path):
    assert list(read(tmp_path, "hosts: [007, no, 6.10, null, 007]").targets) == ["007", "no", "6.10", "null"]


def test_anchors_and_merges(tmp_path):
    targets = read(tmp_path, "hosts:\n- &a {name: a, port: 23}\n- {<<: *a, name: b}").targets
    assert targets["b"] == Target("b", port=23)


def test_the_shipped_inventory_and_its_commented_examples(tmp_path):
    shipped = (PROJECT / "inventory.yaml").read_text()
    assert read(tmp_path, shipped).targets == {"localhost": Target("localhost", transport="local")}
    lines = [line.removeprefix("#") for line in shipped.splitlines() if line[:2] != "# " or line[:3] == "#  "]
    assert len(read(tmp_path, "\n".join(lines)).targets) == 68


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (
            "hosts:\n  - {name: a,\n     identityfile: k}",
            ':3: unknown key "identityfile" (did you mean "identity_file"?)',
        ),
        ("hosts: [a]\nhosts: [b]", ':2: "hosts" is given twice (first on line 1)'),
        ("hosts:\n  - a\n bad: [", ":3: not valid YAML"),
        ("hosts: [gpu[1-2]]", "put quotes around"),
        ("hosts:\n\t- a", "spaces, not tabs"),
        ("hosts: [a\0]", ":1: a control character"),
        ("hosts: " + "[" * 5000, "nested too deeply"),
        ("", "empty"),
        ("hosts:", "names no host"),
        ("- a\n- b", ':1: expected "key: value"'),
        ("hosts:\n- {port: 22}", ':2: this host has no "name"'),
        ("hosts:\n- [a]", ":2: expected a single value"),
        ("hosts:\n- {name: a, port: 99999}", ":2: port must be"),
        ("hosts:\n- {name: a, timeout: 0}", ":2: timeout must be"),
        ("hosts:\n- {name: a, transport: locl}", 'did you mean "local"'),
        ("hosts:\n- {name: a, address: -oProxyCommand=x}", ":2: "),
        ("hosts:\n- a;b", ':2: "a;b" is not a valid host name'),
        ("hosts:\n- -oProxyCommand", "not a valid host name"),
        ("hosts:\n- gpu[4-1]", ":2: bad host range"),
        ("hosts:\n- gpu[1-9999999999]", "has over 200,000 hosts"),
        ("hosts:\n- r[1-999]n[1-999]", "has over 200,000 hosts"),
        (
            "groups:\n  x: {hosts: a, user: u}\n  y: {hosts: a, user: v}",
            ':3: the host a gets two values for "user"',
        ),
        (
            "groups:\n  x: {hosts: a, expect: {gpu.vbois: 1}}",
            ':2: unknown field "gpu.vbois" (did you mean "gpu.vbios"',
        ),
        ("hosts: [a]\nwaive:\n- {hosts: a}", ':3: this waiver has no "reason"'),
        ("hosts: [a]\nwaive:\n- {reason: r}", ":3: this waiver would silence everything"),
        ("hosts: [a]\nwaive:\n- {hosts: a, reason: r, until: 31.1.2027}", ':3: "31.1.2027" is not a date'),
        ("hosts: [a]\nwaive:\n- {hosts: '@x', reason: r}", ':3: unknown group "@x"'),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_is_one_line_and_nothing_is_stored(site, text, complaint):
    # Should a check ever let one through, its hosts are still not looked for on a network.
    local = "\ndefaults: {transport: local}" if text.startswith(("hosts", "groups")) else ""
    (site.folder / "inventory.yaml").write_text(text + local)
    site.run("scan").assert_refused("inventory.yaml", complaint)
    assert not site.db.exists()


def test_scanning_some_hosts(site):
    site.inventory(hosts=["n[1-3]"], groups={"login": ["l[1-2]"]})
    site.run("scan", "n4").assert_refused('unknown host "n4"', "did you mean")
    site.run("scan", "@logn").assert_refused('did you mean "@login"')
    site.run("scan", "-i", "other.yaml").assert_refused("no such inventory")
    assert not site.db.exists()
    assert site.json("scan", "@login", "n[1-2],l1")["stored"] == ["l1", "l2", "n1", "n2"]
