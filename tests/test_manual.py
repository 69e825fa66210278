"""The commands in the code blocks of the README and docs/ run, and print what is shown.

Each page runs in order, on its own copy of the simulated fleet.

- A `console` block is compared with the real output: stdout, and then stderr. A line `...` stands for any
  lines, and `$ echo $?` shows the exit code of the command before it.
- A block whose fence ends in `> FILE` or `>> FILE` is a sample input. It is written to that file.
- An input that is too long to show comes from the page's function in `SET_UPS`.
"""

import re
import subprocess
import sys
from itertools import pairwise

import pynetbox
import pytest

from tests import PROJECT
from tests.examples import commands_in, parse
from tests.lab import bmc, fabric, machines, netbox_standin, node_lists

PAGES = [PROJECT / "README.md", PROJECT / "CHANGELOG.md", *sorted((PROJECT / "docs").rglob("*.md"))]

#: Pages whose commands another test file runs.
RUN_ELSEWHERE = {"tutorial.md"}

#: Lines outside `console` blocks that are parsed and not run, and the tests that run their like.
ONLY_PARSED = {
    r"--via slurm|sinfo": "collector/scan/slurm/test_srun.py",
    r"clush|pdsh": "collector/ingest/test_parallel_shell.py",
    r"^postgresql\.md": "db/stores/test_postgres.py",
    r"^schedulers\.md": "reports/audit/test_scheduler.py",
    r"-i /etc/|ansible-inventory": "collector/inventory/test_host_lists.py",
    r"--install-completion": "inv/test_completion.py",
}

#: The commands that exit 1 when they find something.
MAY_FIND = ("diff", "drift", "audit", "events", "status", "advisories")
SHOW_STATUS = "echo $?"


def steps(page):
    """Yield each line of shell, with the output shown for it, or with None outside a `console` block.

    A sample input is given as the line `cat > FILE`, with its text in place of the output.
    """
    blocks = re.findall(r"(?ms)^ *```(\w*) ?(>>? \S+)?\n(.*?)^ *```", page.read_text())
    for language, redirection, block in blocks:
        if redirection:
            yield f"cat {redirection}", block
        elif language == "console":
            yield from re.findall(r"(?m)^\$ (.*)\n((?:(?!\$ ).*\n)*)", block)
        else:
            yield from ((line, None) for line in block.replace("\\\n", " ").splitlines())


def comparable(text):
    """Return the text without its times, their zone, and the ids of findings, which are made from times.

    The simulated fleet's nights end when it is built.
    """
    text = re.sub(r"\d{4}-\d\d-\d\d( \d\d:\d\d|T[\d:.]+Z)?", "DATE", text)
    text = re.sub(r"times are \S+:", "times are ZONE:", text)
    return re.sub(r"(?m)^f[a-z2-7]{9}(?=  .* DATE )|(?<=--remove )f[a-z2-7]{9}", "ID", text)


def is_shown_as(printed, shown):
    """Return whether the printed text is what the page shows, where a line `...` stands for any lines."""
    pieces = re.split(r"(?m)^\.\.\.\n", comparable(shown))
    pattern = r"(?:.*\n)*".join(map(re.escape, pieces))
    return re.fullmatch(pattern, comparable(printed)) is not None


def save_bmc_mockup(site, request):
    """Save the BMC of gpu016 as a mockup. One of its power supplies has failed."""
    tree = bmc.server_tree("SYS0016")
    tree[bmc.POWER]["PowerSupplies"][2]["Status"]["Health"] = "Critical"
    tree.write(site.folder / "mockup")


def save_walk(site, request):
    """Save a walk of the first eight hosts. The two cables of gpu003 are swapped."""
    subnet = fabric.on_rails([machines.mi300x(f"gpu{number:03d}") for number in range(1, 9)])
    subnet.swap(("leaf-0-0", 3), ("leaf-1-0", 3))
    (site.folder / "walk.txt").write_text(subnet.text())


def save_node_list(site, request):
    """Save Slurm's list of the two hosts that have a critical finding. Only gpu009 is drained."""
    drained = node_lists.slurm_node(machines.mi300x("gpu009"), ("IDLE", "DRAIN"), reason="bad cable")
    in_service = node_lists.slurm_node(machines.mi300x("gpu017"))
    (site.folder / "nodes.json").write_text(node_lists.slurm(drained, in_service))


def serve_netbox(site, request):
    """Start a stand-in for NetBox that has the device gpu016."""
    url, token = request.getfixturevalue("netbox")
    monkeypatch = request.getfixturevalue("monkeypatch")
    monkeypatch.setenv("NETBOX_URL", url)
    monkeypatch.setenv("NETBOX_TOKEN", token)
    pynetbox.api(url, token=token).dcim.devices.create(name="gpu016")


def serve_ssh(site, request):
    """Replace the fleet by one host behind a real sshd, whose key is not yet known."""
    sshd = request.getfixturevalue("sshd")
    sshd.known_hosts.write_text("")
    site.start_afresh()
    site.inventory(
        hosts=[{"name": "login1", "root": str(site.folder / "roots/login1")}], settings=sshd.settings()
    )


SET_UPS = {
    "bmc.md": save_bmc_mockup,
    "fabric.md": save_walk,
    "schedulers.md": save_node_list,
    "netbox.md": serve_netbox,
    "ssh.md": serve_ssh,
}


@pytest.fixture
def netbox():
    with netbox_standin.running() as access:
        yield access


def here(argument, folder):
    """Paths on the reader's machine become paths in the test's folder."""
    argument = re.sub(r"^(\$HOME|%h)/fleet/", "", argument)
    if not argument.startswith("/"):
        return argument
    (folder / argument[1:].rpartition("/")[0]).mkdir(parents=True, exist_ok=True)
    return argument[1:]


def scan_small_fleet(site, arguments):
    """Scan in a fleet of its own: the hosts that the line names or else one, all of them local and small."""
    hosts = parse(arguments)["hosts"] or ["node"]
    root = site.folder / "scanned/root"
    for path, text in {"proc/cpuinfo": "", "proc/sys/kernel/hostname": "node\n", "sys/.keep": ""}.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text)
    inventory = root.with_name("inventory.yaml")
    inventory.write_text(f"defaults: {{transport: local, root: root}}\nhosts: {list(hosts)}\n")
    return site.run(*arguments, "-i", inventory)


def run_probe_script(site, arguments, capture_file):
    """Do what `inv probe --script | ssh HOST python3 - > FILE` does, on a simulated host."""
    script = site.run(*arguments, "--root", site.folder / "roots/login1").out
    with open(capture_file, "w") as capture:
        subprocess.run([sys.executable, "-"], input=script, text=True, stdout=capture, check=True)


def run_inv(site, line, is_compared, is_status_shown):
    """Run the `inv` commands of a line, and return the result of the last one."""
    for words in commands_in(line):
        arguments = [here(word, site.folder) for word in words]
        if arguments[0] == "scan" and not is_compared:
            result = scan_small_fleet(site, arguments)
        else:
            result = site.run(*arguments)
        usual_statuses = (0, 1) if arguments[0] in MAY_FIND else (0,)
        assert is_status_shown or result.status in usual_statuses, (line, result)
    if remote := re.search(r"\| ssh \S+ python3 - > (\S+)", line):
        run_probe_script(site, arguments, remote[1])
    elif redirection := re.search(r" > (\w\S*)$", line):
        (site.folder / redirection[1]).write_text(result.out)
        return result._replace(out="")
    return result


def outputs(page, site):
    """Run a page's steps, and yield each line of a `console` block with its shown and its real output."""
    for (line, shown), (next_line, _) in pairwise([*steps(page), ("", None)]):
        commands = commands_in(line)
        for arguments in commands:
            parse(arguments)
        is_compared = shown is not None
        if not is_compared and any(re.search(pattern, f"{page.name} {line}") for pattern in ONLY_PARSED):
            continue
        if re.fullmatch(r"cat >>? \w[\w.-]*", line):
            subprocess.run(line, shell=True, input=shown, text=True, check=True)
        elif re.match(r"(mkdir|mv|cp) [^/~$]*(\w/[^/~$]*)?$", line):  # Within this folder.
            subprocess.run(line, shell=True, check=True)
        elif commands:
            result = run_inv(site, line, is_compared, is_status_shown=next_line == SHOW_STATUS)
            if is_compared:
                yield line, shown, result.out + result.err
        elif line == SHOW_STATUS:
            yield line, shown, f"{result.status}\n"
        else:
            assert not shown, f"no test compares the output of: {line}"


def has_commands(page):
    return any(commands_in(line) for line, _ in steps(page))


@pytest.fixture
def reader(page, lab, monkeypatch, request):
    """Return the site in which the reader of a page works."""
    if page.parent.name in ("use", "site"):
        request.getfixturevalue("nvml_header")  # Without the stand-in, the NVIDIA hosts have fewer facts.
    if page.name in SET_UPS:
        SET_UPS[page.name](lab, request)
    monkeypatch.setenv("COLUMNS", "100")
    return lab


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if has_commands(page) and page.name not in RUN_ELSEWHERE],
    ids=lambda page: page.name,
)
def test_the_commands_on_a_page(page, reader):
    for line, shown, printed in outputs(page, reader):
        assert is_shown_as(printed, shown), f"$ {line}\n{printed}"


def test_only_a_line_of_dots_stands_for_other_lines():
    assert is_shown_as("a\nb\nc\nd\n", "a\n...\nd\n")
    assert not is_shown_as("a\nb\nc\nd\n", "a\n...\nc\n")
    assert not is_shown_as("a\nb\n", "a\n")


def test_every_guide_shows_real_output():
    for page in PAGES:
        if page.parent.name in ("use", "site"):
            assert "```console\n" in page.read_text(), page.name


def test_every_page_is_listed_and_every_link_leads_somewhere():
    for page in PAGES:
        assert page == PAGES[0] or f"]({page.relative_to(PROJECT)})" in PAGES[0].read_text()
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
                anchors = [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
                assert anchor in anchors, (page.name, file, anchor)


def test_every_path_of_the_project_that_a_page_names_exists():
    for page in PAGES:
        for path in re.findall(
            r"`((?:collector|db|reports|inv|tests|benchmarks)/[\w./-]*)`", page.read_text()
        ):
            assert (PROJECT / path).exists(), (page.name, path)
