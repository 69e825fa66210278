"""The commands in the code blocks of the README and docs/ run, and print what is shown."""

import re
import subprocess
import sys

import pytest

from tests import PROJECT
from tests.examples import commands_in, parse

PAGES = [PROJECT / "README.md", PROJECT / "CHANGELOG.md", *sorted((PROJECT / "docs").rglob("*.md"))]

#: Lines that are parsed and not run, and the tests that run their like.
ONLY_PARSED = {
    r"--via slurm|sinfo": "collector/scan/slurm/test_srun.py",
    r"clush|pdsh": "collector/ingest/test_parallel_shell.py",
    r"^postgresql\.md": "db/stores/test_postgres.py",
    r"^schedulers\.md": "reports/audit/test_scheduler.py",
    r"^netbox\.md": "reports/export/test_netbox.py",
    r"-i /etc/|ansible-inventory": "collector/inventory/test_host_lists.py",
    r"--install-completion": "inv/test_completion.py",
}


def steps(page):
    """Each line of shell, with the output shown for it if its block is a console's."""
    for language, block in re.findall(r"(?ms)^ *```(\w*)\n(.*?)^ *```", page.read_text()):
        if language == "console":
            yield from re.findall(r"(?m)^\$ (.*)\n((?:(?!\$ ).*\n)*)", block)
        else:
            yield from ((line, None) for line in block.replace("\\\n", " ").splitlines())


def comparable(text):
    """The simulated fleet's nights end when it is built."""
    return re.sub(r"\d{4}-\d\d-\d\d( \d\d:\d\d)?", "DATE", text)


def here(argument, folder):
    """Paths on the reader's machine become paths in the test's folder."""
    argument = re.sub(r"^(\$HOME|%h)/fleet/", "", argument)
    if not argument.startswith("/"):
        return argument
    (folder / argument[1:].rpartition("/")[0]).mkdir(parents=True, exist_ok=True)
    return argument[1:]


def scan(site, arguments):
    """In a fleet of its own: the hosts that it names or else one, all of them local and small."""
    hosts = parse(arguments)["hosts"] or ["node"]
    root = site.folder / "scanned/root"
    for path, text in {"proc/cpuinfo": "", "proc/sys/kernel/hostname": "node\n", "sys/.keep": ""}.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text)
    inventory = root.with_name("inventory.yaml")
    inventory.write_text(f"defaults: {{transport: local, root: root}}\nhosts: {list(hosts)}\n")
    return site.run(*arguments, "-i", inventory)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if any(commands_in(line) for line, _ in steps(page))],
    ids=lambda page: page.name,
)
def test_the_commands_on_a_page(page, site, lab_fleet, monkeypatch, request):
    if page.name == "nvidia.md":
        request.getfixturevalue("nvml_header")  # Without the stand-in, the fleet has no NVLink.
    site.copy_fleet(lab_fleet)
    monkeypatch.setenv("COLUMNS", "100")
    for line, shown in steps(page):
        commands = commands_in(line)
        for arguments in commands:
            parse(arguments)
        if any(re.search(pattern, f"{page.name} {line}") for pattern in ONLY_PARSED):
            continue
        if re.match(r"(mkdir|mv|cp) [^/~$]*(\w/[^/~$]*)?$", line):  # Within this folder.
            subprocess.run(line, shell=True, check=True)
        for arguments in ([here(word, site.folder) for word in each] for each in commands):
            result = scan(site, arguments) if arguments[0] == "scan" else site.run(*arguments)
            may_find = arguments[0] in ("diff", "drift", "audit", "events", "status", "advisories")
            assert result.status in ((0, 1) if may_find else (0,)), (line, result)
        if commands and (remote := re.search(r"\| ssh \S+ python3 - > (\S+)", line)):
            root = site.folder / "roots/login1"
            script = site.run(*commands[0], "--root", root).out
            with open(remote[1], "w") as capture:
                subprocess.run([sys.executable, "-"], input=script, text=True, stdout=capture, check=True)
        if commands and shown:
            start, is_cut, _ = comparable(shown).partition("...\n")
            printed = comparable(result.out + result.err)
            assert (printed[: len(start)] if is_cut else printed) == start, line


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
