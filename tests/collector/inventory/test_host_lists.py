"""Host lists as sites have them, against the programs that they were written for."""

import io
import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from ClusterShell.NodeSet import NodeSet

from collector.inventory.load import load
from collector.inventory.model import Target
from collector.scan.local import Local
from collector.scan.ssh import Ssh

INI = """\
lone ansible_host=127.0.0.2 note="two words"
gpu01
[gpu]
gpu[01:10:3]
gpu04 ansible_user=own ansible_port=2204
rack[a:c]-n[8:10].example.org:2200
[cpu]
cpu[:2] ansible_ssh_user=old ansible_user=new
[X:Z]box
[2001:db8::1]:2201
gpu07
[login]
login1:2202
login2:2202 ansible_port=2203
login3 ansible_host="127.0.0.3"
[empty]
[compute:children]
gpu
cpu
[site:children]
compute
login
[site:vars]
ansible_user=site
ansible_port=2000
[compute:vars]
ansible_user = "compute"
[gpu:vars]
ansible_port=2001
[cpu:vars]
ansible_port=2002
ansible_group_priority=5
[login:vars]
ansible_user=AD\\ops
[ungrouped:vars]
ansible_port=2003
[all:vars]
ansible_user=everyone
ClusterName=not-slurm
"""

YAML = """\
all:
  vars: {ansible_user: everyone, ansible_port: 2000}
  hosts:
    lone:
  children:
    compute:
      vars: &compute
        ansible_user: compute
      children:
        gpu:
          hosts:
            gpu[008:012:2]:
            gpu010: {ansible_host: 127.0.0.10, ansible_user: own}
            rack[a:b]-n[1:2]:2200:
        cpu:
          hosts: gpu012
          vars: {ansible_port: 2002}
login:
  vars: {<<: *compute, ansible_port: 2003}
  hosts:
    login[1:3]: ~
gpu:
  vars: {ansible_port: 2001}
"""

BESIDE = {
    "group_vars/all.yml": "ansible_private_key_file: /keys/all\nunrelated: [1, {a: b}]\n",
    "group_vars/gpu/10-login.yml": "ansible_user: first\nansible_private_key_file: /keys/gpu\n",
    "group_vars/gpu/20-login": "ansible_user: second\n",
    "group_vars/gpu/20-login~": "ansible_user: backup\n",
    "group_vars/gpu/notes.txt": "ansible_user: notes\n",
    "group_vars/cpu.yml": "---\n# Nothing yet.\n",
    "host_vars/login2.yml": "ansible_host: 127.0.0.22\nansible_port: 2222\n",
    "host_vars/login2.yaml": "ansible_port: 1\n",
}

FOLDER = {
    "10-site.yml": YAML,
    "20-more": "[gpu]\ngpu010 ansible_user=later\nnew[1:2]\n[every:children]\nlogin\n",
    "racks/r9": "r9n[1:2]\n",
    "racks/empty.yml": "# Nothing yet.\n",
    **dict.fromkeys(["README.md", "20-more~", "20-more.bak", ".git/config"], "not hosts\n"),
}

SLURM = """\
ClusterName=North
SlurmctldHost=head
NodeName=DEFAULT CPUs=64 Features=amd
NodeName=gpu[09-10,01] NodeAddr=127.0.0.[1-3] State=UNKNOWN
nodename=r[1-2]n[08-10],login Features=intel,ib
NodeName=fat1 NodeHostname=localhost
NodeName=later[1-4] State=FUTURE
NodeSet=fast Feature=ib
PartitionName=DEFAULT Nodes=gpu[01,09-10]
PartitionName=gpu Default=YES
PartitionName=login Nodes=login,fat1
PartitionName=debug Nodes=login
PartitionName=mixed Nodes=fast,gpu01
PartitionName=every Nodes=ALL
"""

PLAIN = "gpu[01-03,07]\nr[1-2]n[8-12/2].example.org\nlogin1,login2\nn[1-5]!n3\n127.0.0.[1-2]\n"
NATIVE = "hosts:\n  - login[1-2]\ngroups:\n  gpu:\n    hosts: [gpu01]\n    port: 2222\n"

#: Each format, and what names one of its hosts again.
FORMATS = {
    "ini": (INI, "[gpu]\ngpu01\n"),
    "yaml": (YAML, "  hosts:\n    gpu008:\n    gpu008:\n"),
    "slurm": (SLURM, "NodeName=login Features=intel,ib\n"),
    "plain": (PLAIN, "gpu02\n"),
    "native": (NATIVE.replace("[gpu01]", "[gpu01, gpu01]"), ""),
}


def save(site, content, name="hosts"):
    path = site.folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


@pytest.fixture(autouse=True)
def reached(site, monkeypatch):
    """The targets of a scan. One simulated host answers for all, so no name reaches a network."""
    targets = []
    root = site.folder / "host"
    save(site, "node\n", "host/proc/sys/kernel/hostname")

    def run(self, target, script, attempt):
        targets.append(target)
        return Local.run(self, replace(target, transport="local"), script, attempt)

    options = Target.options
    monkeypatch.setattr(Target, "options", lambda target: options(replace(target, root=str(root))))
    monkeypatch.setattr(Ssh, "run", run)
    return targets


def listed_by_ansible(path):
    program = Path(sys.executable).with_name("ansible-inventory")
    if not program.exists():
        pytest.skip("needs ansible-core, from the test extra")
    done = subprocess.run(
        [program, "-i", path, "--list"],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        env=os.environ | {"LC_ALL": "C.UTF-8", "ANSIBLE_INVENTORY_UNPARSED_FAILED": "1"},
        check=True,
    )
    return done.stdout


def as_ansible_reads(listed):
    listing = json.loads(listed)
    variables = listing.pop("_meta")["hostvars"]

    def members(group):
        entry = listing.get(group, {})
        return set(entry.get("hosts", ())).union(*map(members, entry.get("children", ())))

    def setting(host, name):
        own = variables.get(host, {})
        return own.get(f"ansible_ssh_{name}", own.get(f"ansible_{name}"))

    logins = {
        host: tuple(setting(host, name) for name in ("host", "port", "user", "private_key_file"))
        for host in members("all")
    }
    return logins, {group: members(group) for group in listing if members(group)}


@pytest.mark.parametrize(
    ("name", "files", "count"),
    [("site/hosts", {"hosts": INI}, 24), ("site/hosts.yml", {"hosts.yml": YAML}, 11), ("site", FOLDER, 15)],
    ids=["ini", "yaml", "folder"],
)
def test_ansible_reads_the_same_hosts_groups_and_logins(site, name, files, count):
    for file, content in (BESIDE | files).items():
        save(site, content, f"site/{file}")
    inventory = load(site.folder / name)
    logins, groups = as_ansible_reads(listed := listed_by_ansible(name))
    from_listing = load(save(site, b"[WARNING]: Invalid characters in group names\n" + listed))
    assert from_listing.targets == inventory.targets
    assert {group: set(hosts) for group, hosts in from_listing.fleet.groups.items()} == groups
    assert len(logins) == count
    assert {
        host: (target.address, target.port, target.user, target.identity_file)
        for host, target in inventory.targets.items()
    } == logins
    assert {group: set(hosts) for group, hosts in inventory.fleet.groups.items()} == groups
    assert inventory.warnings == []


def test_what_only_ansible_can_use_is_passed_over_with_a_warning(site):
    save(site, "$ANSIBLE_VAULT;1.1;AES256\n3132\n", "group_vars/all/vault.yml")
    save(site, "twice: 1\ntwice: 2\n", "group_vars/all/other.yml")
    inventory = load(
        save(
            site,
            "a ansible_host={{inventory_hostname}}-ib ansible_ssh_common_args='-J jump'\n"
            "b ansible_connection=local ansible_python_interpreter={{ansible_playbook_python}}\n"
            "switch ansible_connection=ansible.netcommon.network_cli\n",
        )
    )
    assert list(inventory.targets.values()) == [
        Target("a", address="a-ib", alias="a-ib"),
        Target("b", transport="local"),
    ]
    assert inventory.fleet.groups["all"] == ["a", "b"]
    vault, arguments, switch = inventory.warnings
    assert "vault.yml is encrypted" in vault
    assert "hosts:1: ansible_ssh_common_args is ignored" in arguments
    assert "hosts:3: " in switch and "left out" in switch


def test_what_an_inventory_script_or_plugin_gives(site):
    variables = {
        "n1": {"ansible_host": {"__ansible_unsafe": "127.0.0.2"}},
        "box": {"ansible_connection": "lxd"},
    }
    listing = {"hosts": ["n1", "box"], "_meta": {"hostvars": variables}}
    inventory = load(save(site, json.dumps(listing, indent="\t")))
    assert [(host, each.address) for host, each in inventory.targets.items()] == [("n1", "127.0.0.2")]
    assert "by lxd are left out" in inventory.warnings[0]
    save(site, "#!/bin/sh\n", "script/hosts.sh").chmod(0o755)
    save(site, "plugin: amazon.aws.aws_ec2\n", "plugin/aws_ec2.yml")
    for path in ("script", "script/hosts.sh", "plugin", "plugin/aws_ec2.yml"):
        site.run("scan", "-i", path).assert_refused("ansible-inventory --list")


def test_a_slurm_conf(site):
    inventory = load(save(site, SLURM))
    assert set(inventory.targets) == set(NodeSet("gpu[09-10,01],r[1-2]n[08-10],login,fat1"))
    assert {name: target.address for name, target in inventory.targets.items() if target.address} == {
        "gpu09": "127.0.0.1",
        "gpu10": "127.0.0.2",
        "gpu01": "127.0.0.3",
        "fat1": "localhost",
    }
    assert {group: NodeSet.fromlist(hosts) for group, hosts in inventory.fleet.groups.items()} == {
        "fast": NodeSet("r[1-2]n[08-10],login"),
        "gpu": NodeSet("gpu[01,09-10]"),
        "login": NodeSet("login,fat1"),
        "debug": NodeSet("login"),
        "mixed": NodeSet("r[1-2]n[08-10],login,gpu01"),
        "every": NodeSet.fromlist(inventory.targets),
    }


def test_a_slurm_conf_in_several_files_and_with_continued_lines(site):
    lines = SLURM.replace(" NodeAddr", "\\\n  NodeAddr").replace("10],login", "10], \\\n\tlogin")
    head, nodes, partitions = lines.partition("NodeName=fat1 NodeHostname=localhost\n")
    save(site, nodes, "etc[1]/north.d/nodes.conf")
    save(site, "NodeName=stranger\n", "etc[1]/south.d/nodes.conf")
    save(site, partitions, "etc[1]/partitions.conf")
    path = save(site, head + "Include %c.d/*.conf\ninclude partitions.conf\n", "etc[1]/slurm.conf")
    assert load(path) == load(save(site, SLURM))


def test_a_plain_list_is_what_clustershell_makes_of_it(site):
    expected = NodeSet.fromlist(PLAIN.split())
    assert len(expected) == 18
    assert sorted(load(save(site, PLAIN)).targets) == sorted(expected)
    assert sorted(load(save(site, " ".join(f'"{word}"' for word in PLAIN.split()))).targets) == sorted(
        expected
    )


@pytest.mark.parametrize("text", ["n1\nn2\nn1\n", "[gpu]\nn[1:2]\n", "NodeName=n[1-2]\n"])
def test_standard_input(site, monkeypatch, reached, text):
    save(site, "ansible_user: not-for-this-list\n", "group_vars/all.yml")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    assert site.json("scan", "-i", "-")["stored"] == ["n1", "n2"]
    assert set(reached) == {Target("n1"), Target("n2")}


def test_a_range_needs_no_inventory(site, reached):
    site.run("scan").assert_refused("no such inventory")
    assert site.json("scan", "gpu[08-10]")["stored"] == ["gpu08", "gpu09", "gpu10"]
    assert set(reached) == {Target("gpu08"), Target("gpu09"), Target("gpu10")}


def test_a_partition_is_a_group(site, reached):
    assert site.json("scan", "-i", save(site, SLURM), "@gpu!gpu01")["stored"] == ["gpu09", "gpu10"]
    assert {target.address for target in reached} == {"127.0.0.1", "127.0.0.2"}


@pytest.mark.parametrize(
    "text",
    [
        "n1 ansible_password=hunter2 ansible_ssh_args=hunter2\n[all:vars]\nansible_ssh_pass=hunter2'\n",
        "all:\n  hosts:\n    n1: {ansible_password: hunter2}\n  vars:\n    token: !vault hunter2\n",
    ],
    ids=["ini", "yaml"],
)
def test_a_password_reaches_neither_output_nor_archive(site, reached, text):
    save(site, "ansible_become_password: hunter2\n", "host_vars/n1.yml")
    result = site.run("scan", "-i", save(site, text))
    assert result.status == 0
    assert "hunter2" not in f"{result} {reached}"
    stored = b"".join(file.read_bytes() for file in site.folder.glob("inventory.db*"))
    assert b'"hosts":["n1"]' in stored and b"hunter2" not in stored


@pytest.mark.parametrize(
    "text",
    [
        "[gpu]\nansible_password=hunter2",
        "[gpu]\nansible_password=[1-hunter2",
        "[gpu]\nn1 ansible_password= hunter2",
        "[gpu]\nn1 ansible_password='hunter2",
        "[gpu]\nn1 ansible_user=ops,ansible_password=hunter2",
        "[gpu:children]\nansible_password=hunter2",
        "[all:vars]\nansible_user=ops ansible_password=hunter2\n[gpu]\nn1",
        "[all:vars]\nansible_password: hunter2",
        "all:\n  hosts: n1 ansible_password=hunter2",
        "all:\n  hosts: {ansible_password:hunter2!}",
        "all:\n  vars: {ansible_password: *hunter2}",
        "all:\n  vars: {ansible_password: !hunter2!x y}",
    ],
)
def test_a_password_in_the_wrong_place_is_not_quoted(site, text):
    result = site.run("scan", "-i", save(site, text))
    result.assert_refused("hosts:2: ")
    assert "hunter2" not in result.err


SAVED = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "comments": lambda text: "# Zoë's list: a=b [c]\n" + text.replace("\n", " # it's here\n  # [x]\n"),
    "blank lines": lambda text: "\n \n" + text.replace("\n", "\n\n").rstrip(),
    "spaces": lambda text: "  " + text.replace("\n", " \xa0\n  "),
    "tabs": lambda text: text.replace("\n", "\t\n"),
}


@pytest.mark.parametrize("form", FORMATS)
def test_a_file_as_people_save_it(site, form):
    text, again = FORMATS[form]
    clean = load(save(site, text))
    for name, change in SAVED.items():
        assert load(save(site, change(text))) == clean, name
    assert load(save(site, text + again)) == clean


def test_a_slurm_conf_with_a_comment_and_cr_line_ends(site):
    assert list(load(save(site, "# Ours\rNodeName=n[1-2] CPUs=4\r")).targets) == ["n1", "n2"]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("all:\n  hosts:\n    a: {ansible_port: 1}\n    a:", ':4: "a" is given twice (first on line 3)'),
        ("all:\n  vars:\n    ansible_port: 1\n    ansible_port: 2", ':4: "ansible_port" is given twice'),
        ("all:\n  hosts: a\n  ansible_user: ops", ':3: unknown key "ansible_user"'),
        ("[gpu]\na\n[gpus:vars]\nx=1", ':3: there is no group "gpus"'),
        ("[gpu]\na\n[gpu:var]", ":3: this heading is not valid"),
        ("[gpu]\na b", ":2: after a host"),
        ("[gpu]\nn[4:1]", ':2: bad host range "n[4:1]"'),
        ("[gpu]\nn[a:9]", ":2: bad host range"),
        ("[gpu]\na:70000", ":2: ansible_port: port must be"),
        ("[gpu]\na ansible_host='{{ ip }}'", ":2: ansible_host is a template"),
        ("[gpu]\na\n[gpu:children]\ngpu", ":4: groups contain each other"),
        ("[gpu]\n[cpu]", "names no host"),
        ("NodeName=a NodeAddr=x\nNodeName=a NodeAddr=y", ":2: a is given twice, with two addresses"),
        ("\nNodeName=n[1-3] \\\n NodeAddr=x[1-2]", ":2: this line has 3 nodes but 2 addresses"),
        ("NodeName=a b CPUs=4", ":1: expected NodeName=NAMES"),
        ("NodeName= CPUs=4", ":1: expected NodeName=NAMES"),
        ("NodeName=a\nInclude gone.conf", ":2: cannot include"),
        ("a\nn[1-", ":2: bad host range"),
        ("a\nops@b", ':2: "ops@b" is not a valid host name'),
        (b"a\nb\xe9", ":2: this is not UTF-8"),
        ("# a\n", "empty"),
    ],
)
def test_what_is_ambiguous_or_wrong_names_its_line(site, text, complaint):
    site.run("scan", "-i", save(site, text)).assert_refused(complaint)
    assert not site.db.exists()


@pytest.mark.parametrize(
    "template",
    [
        "ok\n{}",
        '[gpu]\n"{}"',
        '[gpu]\nok ansible_host="{}"',
        '[gpu]\nok ansible_user="{}"',
        "all:\n  hosts: {{'{}': }}",
        "hosts:\n- '{}'",
        "NodeName=ok\nNodeName={}",
        "ClusterName=c\nNodeName=ok NodeAddr={}",
    ],
)
def test_a_name_that_means_something_to_ssh_or_a_shell_is_refused(site, reached, template):
    for name in ("-oBatchMode", "-n[1-2]", "a;b", "a&b", "a|b", "$(a)", "`a`", "a>b", "../a", "a*", "a\x1bb"):
        site.run("scan", "-i", save(site, template.format(name))).assert_refused("hosts:2: ")
    assert not reached and not site.db.exists()


def test_such_a_name_is_refused_on_the_command_line(site, reached):
    for name in ("-oBatchMode", "a;b", "a&b", "$(a)", "a b", ""):
        site.run("scan", "--", name).assert_refused()
    assert not reached and not site.db.exists()
