"""Scans of a BMC that is slow, frail or not to be trusted. None may give a false change."""

import gzip
import zlib
from functools import partial

import pytest
import trustme

from collector.redfish import tree as redfish_tree
from collector.scan.attempt import Attempt
from tests.lab import bmc as lab
from tests.lab import machines
from tests.lab.bmc import BIOS, IMAGES, POWER, ROOT, link
from tests.site import brief

TOO_SLOW = "the BMC did not answer in time"


@pytest.fixture
def bmc(site):
    with lab.Bmc(lab.server_tree("S1")) as server:
        server.ca.cert_pem.write_to_path(site.folder / "ca.pem")
        (site.folder / "password").write_text(lab.PASSWORD + "\n")
        list_it(site, server)
        yield server


def list_it(site, server, **own):
    access = {"address": server.address, "user": lab.USER, "password_file": "password", "ca_file": "ca.pem"}
    access = {key: value for key, value in (access | own).items() if value}
    site.inventory(machines.cpu_only("node"), settings={"transport": "local", "bmc": access})


def scan(site, *arguments):
    """The host is stored, whatever its BMC does. Return the changes, and what went wrong with the BMC."""
    answer = site.json("scan", *arguments)
    assert (answer["stored"], answer["failed"]) == (["node"], [])
    problems = [
        f"{each.get('reason', 'in part')}: {each['detail']}"
        for each in answer["bmcs_failed"] + answer["bmcs_in_part"]
    ]
    return brief(answer["changes"]), "".join(problems)


def tables(site):
    return [
        site.run("export", name).out
        for name in ("bmcs", "psus", "boards", "platform_firmware", "bios_settings")
    ]


def test_without_the_setting_no_bmc_is_asked(site, bmc):
    site.inventory(machines.cpu_only("node"))
    assert (scan(site), bmc.connections) == (([], ""), 0)


def test_one_connection_and_the_same_facts_with_expand_without_it_and_in_pages(site, bmc):
    assert scan(site) == ([], "")
    expanded, facts = len(bmc.requests), tables(site)
    assert (bmc.connections, "PWS-3K" in facts[1]) == (1, True)
    bmc.page_size = 3
    assert scan(site) == ([], "")
    bmc.expands, bmc.page_size = False, 50
    bmc.requests.clear()
    assert (scan(site), tables(site), bmc.connections) == (([], ""), facts, 3)
    assert len(bmc.requests) > expanded + 10
    assert sum("$expand" in each for each in bmc.requests) == 1


def test_a_bmc_that_hangs_up_on_expand_is_read_without(site, bmc):
    def hang_up(handler):
        if "$expand" in handler.path:
            handler.close_connection = True
        else:
            handler.answer(200, bmc.tree["/Systems"])

    bmc.faults["/Systems"] = hang_up
    assert (scan(site), "PWS-3K" in tables(site)[1]) == (([], ""), True)


def test_a_night_on_which_only_sensors_moved_stores_no_evidence(site, bmc):
    scan(site)
    before = site.sql("SELECT count(*) FROM sections")
    bmc.tree[POWER]["PowerSupplies"][0]["LastPowerOutputWatts"] = 1234
    bmc.tree["/Managers/1"]["DateTime"] = "2025-03-02T00:00:00Z"
    bmc.tree.log("2025-03-02T00:00:00Z", "inv logged in", "OK")
    scan(site)
    assert site.sql("SELECT count(*) FROM sections") == before


def test_a_wrong_password_is_tried_once(site, bmc):
    scan(site)
    bmc.password = "rotated"
    bmc.requests.clear()
    assert scan(site) == ([], "login_denied: the login was refused (401); check the user and the password")
    assert len(bmc.requests) == 2  # The root needs no login.


def test_no_secret_reaches_an_archive_a_capture_a_message_or_a_report(site, bmc, monkeypatch):
    monkeypatch.setenv("BMC_PASSWORD", lab.PASSWORD)
    list_it(site, bmc, password_file=None, password_env="BMC_PASSWORD")
    said = [site.run("scan"), site.run("show", "node", "--all"), site.run("report", "-o", "report.html")]
    assert "bios.ProcSMT" in said[1].out
    bmc.password = "rotated"
    said += [site.run("scan", "--quiet"), site.run("hosts")]
    bodies = b"".join(zlib.decompress(body) for (body,) in site.sql("SELECT body FROM sections"))
    assert b"ProcSMT" in bodies
    everything = (
        repr(said).encode() + bodies + site.db.read_bytes() + (site.folder / "report.html").read_bytes()
    )
    for secret in ("s3cr3t", lab.HASH, "chap-secret", "url-secret", "pending-secret"):
        assert secret.encode() not in everything


@pytest.mark.parametrize(
    ("own", "words"),
    [
        ({"password": "s3cr3t"}, "must not be in the inventory"),
        ({"address": "https://inv:s3cr3t@127.0.0.1"}, "no user, password or path"),
        ({"address": "http://node-bmc.invalid"}, "unencrypted"),
        ({"password_env": "s3cr3t!", "password_file": None}, "name of the variable"),
        ({"password_env": "BOTH"}, "either"),
        ({"adress": "x"}, "address"),
    ],
)
def test_settings_that_would_give_a_password_away_are_refused(site, bmc, own, words):
    list_it(site, bmc, **own)
    result = site.run("scan")
    result.assert_refused(words)
    assert "s3cr3t" not in result.err


@pytest.mark.parametrize("text", [None, "", "two\nlines"])
def test_a_password_that_cannot_be_right_uses_up_no_try(site, bmc, text):
    file = site.folder / "password"
    file.unlink() if text is None else file.write_text(text)
    assert ("password_file" in scan(site)[1], bmc.connections) == (True, 0)


def test_a_password_file_from_windows(site, bmc):
    (site.folder / "password").write_text(lab.PASSWORD + " \r\n \r\n", encoding="utf-8-sig")
    assert scan(site) == ([], "")


@pytest.mark.parametrize("name", ["127.0.0.1", "other.invalid"])
def test_a_certificate_that_the_ca_does_not_vouch_for_gets_no_request(site, bmc, name):
    bmc.certify(trustme.CA() if name == "127.0.0.1" else bmc.ca, name)
    assert ("its certificate is not trusted" in scan(site)[1], bmc.requests) == (True, [])


def test_without_a_ca_a_certificate_is_recorded_as_a_host_key_is(site, bmc):
    list_it(site, bmc, ca_file=None)
    assert ("--accept-new-keys" in scan(site)[1], bmc.requests) == (True, [])
    assert scan(site, "--accept-new-keys") == scan(site) == ([], "")
    bmc.certify()
    bmc.requests.clear()
    changes, problem = scan(site, "--accept-new-keys")
    assert (changes, "its certificate has changed" in problem, bmc.requests) == ([], True, [])
    assert scan(site, "node", "--replace-keys") == scan(site) == ([], "")


def loop(handler):
    handler.answer(
        200, {"Members": [link(f"{IMAGES}/BMC")], "Members@odata.nextLink": f"{ROOT}{IMAGES}?page=2"}
    )


def ever_more(handler):
    number = len(handler.server.requests)
    handler.answer(
        200, {"Members": [link(f"{IMAGES}/{number}")], "Members@odata.nextLink": f"{ROOT}{IMAGES}?p={number}"}
    )


def cut(handler):
    handler.wfile.write(b'HTTP/1.1 200 OK\r\nContent-Length: 900\r\n\r\n{"Members": [')
    handler.close_connection = True


def html(handler):
    handler.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\n<html>")


def bomb(handler):
    data = gzip.compress(b" " * (64 << 20), 1)
    handler.wfile.write(
        b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nContent-Length: %d\r\n\r\n" % len(data) + data
    )


@pytest.mark.parametrize(
    ("path", "fault", "words"),
    [
        ("*", 503, "busy: /redfish/v1: the BMC is busy (HTTP 503)"),
        ("*", 403, "login_denied: /redfish/v1: forbidden (403)"),
        ("/Systems", 503, "the BMC is busy (HTTP 503)"),
        ("/Systems/1/Processors", 500, "HTTP status 500"),
        ("/Managers", 404, "not found (404)"),
        ("/Chassis", 403, "forbidden (403)"),
        (POWER, 503, "Power: the BMC is busy (HTTP 503)"),
        (BIOS, 403, "Bios: forbidden (403)"),
        (lab.PENDING, 404, "Settings: not found"),
        (IMAGES, loop, "the pages of this list go in a loop"),
        (IMAGES, ever_more, "have no end"),
        (IMAGES, lab.pour, "over 8 MiB"),
        (IMAGES, bomb, "over 8 MiB"),
        (IMAGES, html, "not JSON"),
        (IMAGES, cut, "the connection was lost"),
        (IMAGES, lambda handler: handler.answer(200, ["odd"]), "not a Redfish resource"),
        (IMAGES, lambda handler: handler.answer(302, Location=ROOT + IMAGES), "redirects go in a loop"),
        ("*", lab.hang, f"timeout: /redfish/v1: {TOO_SLOW}"),
        (POWER, lab.hang, f"Power: {TOO_SLOW}"),
        (POWER, partial(lab.pour, chunk=b" ", pause=0.1), f"Power: {TOO_SLOW}"),
    ],
)
def test_a_fault_gives_its_reason_and_no_change_then_or_after(site, bmc, path, fault, words):
    scan(site)
    bmc.faults[path] = fault
    list_it(site, bmc, timeout=2 if TOO_SLOW in words else None)
    changes, problem = scan(site)
    assert (changes, words in problem) == ([], True), problem
    assert site.json("audit")["findings"] == []
    assert len(site.json("export", "psus")) == 4
    bmc.faults.clear()
    list_it(site, bmc)
    assert scan(site) == ([], "")


@pytest.mark.slow
@pytest.mark.parametrize("slow", [[BIOS], [lab.LOG], [BIOS, lab.LOG, IMAGES, "/Chassis/1/LogServices"]])
def test_slow_resources_cost_nothing_that_was_read(site, bmc, slow):
    bmc.tree[POWER]["PowerSupplies"][1]["Status"]["Health"] = "Critical"
    bmc.tree["/Chassis/1"]["LogServices"] = link("/Chassis/1/LogServices")
    bmc.faults = dict.fromkeys(slow, lab.hang)
    list_it(site, bmc, timeout=2 * len(slow))  # Each resource that hangs takes half of the time that is left.
    assert scan(site)[1].startswith("in part: ")
    assert [finding["rule"] for finding in site.json("audit")["findings"]] == ["psu-failed"]


def test_a_log_that_is_first_read_in_part_has_no_new_entries_later(site, bmc):
    for message in ("Long ago", "Longer ago"):
        bmc.tree.log("2024-01-01T00:00:00Z", message)
    bmc.expands, bmc.faults = False, {f"{lab.LOG}/2": 503}
    scan(site)
    bmc.faults.clear()
    assert (scan(site), site.json("audit")["findings"]) == (([], ""), [])


@pytest.fixture
def pauses(monkeypatch):
    """The seconds that a scan waits. They take no time."""
    asked, real_pause = [], Attempt.pause

    def pause(attempt, seconds):
        asked.append(seconds)
        return seconds < 60 or real_pause(attempt, seconds)

    monkeypatch.setattr(Attempt, "pause", pause)
    return asked


def busy(times, retry_after, status=503):
    """A resource that is busy for its first requests."""
    left = [None] * times

    def answer(handler):
        left.pop()
        if not left:
            handler.server.faults.clear()
        handler.answer(status, **{"Retry-After": retry_after})

    return answer


@pytest.mark.parametrize(
    ("path", "fault", "waits"),
    [
        ("*", (1, "2"), [2]),
        (POWER, (4, "3", 429), [3] * 4),
        (POWER, (1, "Wed, 21 Oct 2015 07:28:00 GMT"), [0.5]),
    ],
)
def test_a_busy_bmc_is_waited_for_as_it_says(site, bmc, pauses, path, fault, waits):
    bmc.faults[path] = busy(*fault)
    assert (scan(site), pauses, len(site.json("export", "psus"))) == (([], ""), waits, 4)


@pytest.mark.parametrize(
    ("fault", "words"),
    [((1, "3600"), "for longer than its timeout allows"), ((99, "1"), "the BMC is busy (HTTP 503)")],
)
def test_a_bmc_that_stays_busy_is_left_alone_and_what_it_said_is_kept(site, bmc, pauses, fault, words):
    bmc.faults[IMAGES] = busy(*fault)
    assert words in scan(site)[1]
    assert (IMAGES in bmc.requests[-1], len(site.json("export", "psus"))) == (True, 4)


@pytest.mark.parametrize("ciphers", ["AES256-GCM-SHA384", "ECDHE-RSA-AES128-SHA"])
def test_old_ciphers_need_the_setting_that_the_error_names(site, bmc, ciphers):
    bmc.allow_only(ciphers)
    assert ("`old_ciphers: true`" in scan(site)[1], bmc.requests) == (True, [])
    list_it(site, bmc, old_ciphers=True)
    assert scan(site) == ([], "")


def test_the_inventory_or_the_hosts_serial_chooses_among_several_systems(site, bmc):
    def serials():
        return [row["system_serial"] for row in site.json("export", "bmcs")]

    bmc.tree.add("/Systems/2", BiosVersion="R09", SerialNumber="S2")
    assert (
        "several systems (1, 2); in the inventory, name the host's system" in scan(site)[1],
        serials(),
    ) == (
        True,
        [None],
    )
    list_it(site, bmc, system="3")
    assert 'no system "3", but only 1, 2' in scan(site)[1]
    list_it(site, bmc, system="1")
    assert (scan(site)[1], serials()) == ("", ["S1"])
    list_it(site, bmc)
    bmc.tree["/Systems/2"]["SerialNumber"] = serial = site.json("export", "hosts")[0]["system_serial"]
    assert (scan(site)[1], serials()) == ("", [serial])


def test_there_is_a_limit_on_requests(site, bmc, monkeypatch):
    monkeypatch.setattr(redfish_tree, "MAX_REQUESTS", 5)
    assert ("limit of 5 requests" in scan(site)[1], len(bmc.requests)) == (True, 5)


def test_nothing_leads_to_another_origin(site, bmc):
    with lab.Bmc(bmc.tree, bmc.ca) as other:
        bmc.faults[POWER] = lambda handler: handler.answer(307, Location=other.address + ROOT + POWER)
        bmc.tree["/Systems/1"]["Bios"] = {"@odata.id": other.address + ROOT + BIOS}
        bmc.tree["/UpdateService"]["FirmwareInventory"] = {"@odata.id": other.address[6:] + ROOT + IMAGES}
        assert (
            "redirects to an address outside its Redfish service, and 2 more" in scan(site)[1],
            other.connections,
        ) == (True, 0)


def test_a_failure_is_news_once_and_leaves_the_host_up(site, bmc):
    site.run("scan", "--quiet")
    bmc.faults["*"] = 503
    assert "node: its BMC: /redfish/v1: the BMC is busy (HTTP 503)" in site.run("scan", "--quiet").out
    assert site.run("scan", "--quiet") == (0, "", "")
    assert [(each["status"], each["bmc"]) for each in site.json("hosts")] == [("ok", "busy")]
    assert site.run("status").status == 1
    assert "<h2>1 BMC down</h2>" in site.run("report").out
    assert "its BMC was last read on" in site.run("show", "node").err
    assert "the BMC: busy" in [each["reason"] for each in site.json("audit")["unchecked"]]
    bmc.faults.clear()
    assert "node: its BMC is back" in site.run("scan", "--quiet").out


@pytest.mark.parametrize(("power", "is_said"), [("Off", True), ("On", False)])
def test_a_host_that_is_down_says_powered_off_where_its_bmc_does(site, bmc, power, is_said):
    site.run("scan", "--quiet")
    (site.folder / "roots/node").rename(site.folder / "gone")
    bmc.tree[lab.SYSTEM]["PowerState"] = power
    said = [
        site.run("scan", "--quiet").out,
        site.run("scan").err,
        site.run("hosts").out,
        site.run("status").out,
    ]
    assert ["powered off" in each for each in said] == [is_said] * 4
    assert (site.json("hosts")[0]["status"] == "ok", site.json("drift")["changes"]) == (False, [])
