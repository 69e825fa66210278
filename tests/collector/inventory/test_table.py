"""A table of hosts with a header."""

import pytest

from collector.inventory.load import load

LABELS = {"n1": {"rack": "007", "bought_by": "A, B"}, "n2": {"rack": "r2"}, "n3": {"rack": "r2"}}


def save(site, content, name="hosts"):
    (site.folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return site.folder / name


@pytest.mark.parametrize("name", ["hosts", "hosts.csv"])
@pytest.mark.parametrize(
    "content",
    [
        'hostname,rack,bought_by\nn1,007,"A, B"\nn[2-3],r2\n',
        'sep=;\r\n;Rack;Host Name;Bought by;\r\n;="007";n1;A, B;\r\n;;;;\r\n;r2;n2;;\r\n;r2;n3;;\r\n',
        "GPU nodes 2026\n\nNode\tlabel.rack\tBought By\nn1\t007\tA, B\nn2\tr2\nn3\tr2\t\n".encode("utf-16"),
        '# ours\nhost  rack  bought_by\nn1    007   "A, B"  \nn2    r2\n# spare\nn3    r2\n',
        'name, rack, bought_by\rn1, 007, "A, B"\rn2, r2\rname, rack, bought_by\rn3, r2\rn2, r2',
    ],
    ids=["clean", "excel", "title", "typed", "appended"],
)
def test_as_people_save_it(site, content, name):
    fleet = load(save(site, content, name)).fleet
    assert (fleet.hosts, fleet.labels) == (list(LABELS), LABELS)


@pytest.mark.parametrize(
    ("text", "hosts"),
    [
        ("hostname\nn1\n", "n1"),
        ("node\nn1\n", "node n1"),
        ("node,login\n", "node login"),
        ("node,login1\nn1,n2\n", "node login1 n1 n2"),
        ("n1\nserver,login\nn2\n", "n1 server login n2"),
    ],
)
def test_a_plain_list_has_no_header(site, text, hosts):
    assert load(save(site, text)).fleet.hosts == hosts.split()


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("hostname,rack\n", "names no host"),
        ("Rechner;Schrank\nn1;r1\n", ':1: no column of this header is called "host"'),
        ("host,rack,Rack\nn1,a,b\n", ':1: the column "rack" is there twice'),
        ("host,rack\nn1,a\n\nn1,b\n", ':4: n1 gets two values for "rack"'),
        ("host,rack\nn1,a,b\n", ":2: the header has no name for column 3"),
        ("host,gpus\nn1,8\nTotal,8\n", ":3: this row names no host"),
        ("host,rack\n,a\n", ":2: this row names no host"),
        ('host,rack\nn1,"a\nn2,b\n', "check the quotes"),
        ("host,rack\n$(a),b\n", ":2: "),
    ],
)
def test_what_is_ambiguous_names_its_line(site, text, complaint):
    site.run("audit", "-i", save(site, text, "hosts.csv")).assert_refused(complaint)
