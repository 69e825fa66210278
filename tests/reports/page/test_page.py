"""The fleet report, in a real browser."""

import re

import pytest
from playwright.sync_api import expect

from tests.lab import machines
from tests.lab.browser import PHONE, open_host, sticking_out
from tests.site import night

HOSTILE = "</script><img src=x onerror=alert(1)>{{7*7}}<script>alert(2)</script>"


def lightness(page):
    return int(re.search(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0])


@pytest.mark.slow
def test_a_hosts_text_stays_text(site, visit):
    fleet = [machines.mi300x(f"n{number}") for number in range(1, 6)]
    site.night_of(fleet)
    for machine in fleet[:2]:
        machine.upgrade_driver("6.10.5")
    del fleet[2].gpus[6]
    fleet[3].gpus[0].model = fleet[3].gpus[0].vbios = HOSTILE
    site.night_of([*fleet, machines.cpu_only("constructor")], down={"constructor"})

    page = visit()
    expect(page.locator("#attention h2")).to_have_text("1 host down, 2 findings")
    expect(page.locator("#attention")).to_contain_text(HOSTILE)
    expect(page.locator("#grid b")).to_have_text(["D", "", "", "X", "!", ""])
    expect(page.locator("figure").first).to_contain_text("6.10.5 16 GPUs now")
    expect(page.locator("#changes")).to_contain_text("6.8.5 -> 6.10.5")
    page.select_option("#colour-by", "gpu.vbios")
    expect(page.locator("#legend")).to_contain_text(HOSTILE)
    page.fill("#search", HOSTILE)
    expect(page.locator("#list a")).to_have_text(["n4"])
    page.click("#list a")
    expect(page.locator("dialog")).to_contain_text(fleet[3].gpus[5].serial)
    expect(page.locator("dialog svg")).to_contain_text(HOSTILE)
    expect(page.locator("dialog svg line")).to_have_count(28)
    page.keyboard.press("Escape")
    open_host(page, "n3")
    expect(page.locator("dialog svg line")).to_have_count(21)
    page.evaluate("name => location.hash = new URLSearchParams({host: name})", HOSTILE)
    expect(page.locator("dialog h2")).to_have_text(HOSTILE)
    assert page.locator("img").count() == 0

    page = visit("n[1-2]", "--at", night(1))
    expect(page.locator("#attention h2")).to_have_text("No findings")
    expect(page.locator("#list a")).to_have_text(["n1", "n2"])


def test_a_host_that_is_down_needs_attention(site, visit):
    fleet = [machines.cpu_only(f"n{number}") for number in (1, 2)]
    for down in ((), {"n2"}, {"n2"}):
        site.night_of(fleet, down)
    page = visit()
    expect(page.locator("#attention h2")).to_have_text("1 host down")
    expect(page.locator("#attention tr")).to_have_text(
        re.compile("n2.*connection refused.*last seen 2025", re.S)
    )
    open_host(page, "n2")
    expect(page.locator("dialog .rule")).to_contain_text("connection refused")
    site.inventory(hosts=["n[1-3]"], waive=[{"hosts": "n2", "reason": "away"}])
    expect(visit().locator("#attention h2")).to_have_text("1 host never scanned")


def test_before_the_first_scan_nothing_is_known(site, visit):
    site.run("db", "upgrade")
    expect(visit().locator("main")).to_contain_text("No host has been scanned")
    site.inventory(hosts=["n1"])
    site.night_of([machines.cpu_only("n1")])
    page = visit("--at", "2024-01-01")
    expect(page.locator("main")).to_contain_text(
        "No host had been seen by 2024-01-01 23:59; the archive begins"
    )
    expect(page.locator("#attention, #grid")).to_have_count(0)
    assert "no host had been seen" in site.run("report", "--at", "2024-01-01").err


@pytest.mark.slow
def test_back_and_forward(lab, visit):
    page = visit()

    def assert_as_chosen():
        expect(page.locator("dialog")).to_be_hidden()
        expect(page.locator("#colour-by")).to_have_value("gpu.driver_version")
        expect(page.locator("#legend")).to_contain_text("6.10.5")
        expect(page.locator("#search")).to_have_value("login")
        expect(page.locator("#list a")).to_have_count(2)

    page.select_option("#colour-by", "gpu.driver_version")
    page.fill("#search", "login")
    page.click("nav a[href='#changes']")
    for close in (lambda: page.click("dialog button"), lambda: page.keyboard.press("Escape"), page.go_back):
        open_host(page, "gpu017")
        close()
        page.wait_for_url(lambda url: "host=" not in url)
        assert_as_chosen()
    page.go_forward()
    expect(page.locator("dialog[open] h2")).to_have_text("gpu017")
    page.go_back()
    page.reload()
    assert_as_chosen()
    page.go_back()  # None of that has left a step behind.
    assert page.url == "about:blank"
    page.go_forward()
    assert_as_chosen()


@pytest.mark.slow
def test_an_unknown_host_in_the_address(lab, visit):
    lab.run("hosts", "--rename", "nv01", "nv99")
    page = visit(address="#host=nv1&colour=nothing")
    expect(page.locator("dialog")).to_contain_text("no host of that name")
    page.click("dialog button")
    page.wait_for_url(lambda url: url.endswith("fleet.html#"))
    expect(page.locator("#colour-by")).to_have_value("")
    page = visit("--db", lab.db, "nv99", address="#host=nv01")
    page.click("dialog a")
    expect(page.locator("#list tbody tr")).to_have_text(re.compile("nv99.*renamed.*was nv01"))


def test_long_names_are_in_the_grid(site, visit):
    names = ["a", "training-cluster-east-rack-017-node-04"]
    site.night_of([machines.cpu_only(f"{name}.example.com") for name in names])
    page = visit(**PHONE)
    expect(page.locator("#grid span")).to_have_text(names)
    assert page.eval_on_selector_all("#grid a", "all => all.every(e => e.scrollWidth <= e.clientWidth)")
    assert sticking_out(page, "#fleet") == []


def test_the_legend_the_menu_and_the_layout(lab, visit):
    page = visit()
    expect(page.locator("#legend li").first).to_have_text("X critical finding 2 hosts: gpu[009,017]")
    page.select_option("#colour-by", "gpu.driver_version")
    expect(page.locator("#legend li")).to_have_text(
        [
            "A 6.10.5 18 hosts: gpu[001-018]",
            "B 550.90.07 8 hosts: nv[01-08]",
            "C 6.8.5 4 hosts: gpu[019-022]",
            "? unknown 2 hosts: login[1-2]",
        ]
    )
    page.select_option("#colour-by", "host.memory_bytes")  # Each host has a few kB more or less.
    expect(page.locator("#legend li").first).to_contain_text(" GiB ")
    assert page.locator("#legend li").count() <= 3
    offered = page.locator("#colour-by optgroup option").all_text_contents()
    assert len(offered) < 70
    assert offered[0] == "label.rack"
    assert "gpu.serial" not in offered
    expect(page.locator("#colour-by optgroup[label=gpus]")).to_contain_text("gpu.vbios")

    page.select_option("#group-by", "label.rack")
    page.select_option("#colour-by", "label.rack")
    expect(page.locator("#grid h3")).to_have_text(["r1", "r2", "r3", "r4"])
    expect(page.locator("#grid .cells").nth(1).locator("a")).to_have_text(
        [f"Bgpu{number:03d}" for number in range(9, 17)]
    )
    page.select_option("#group-by", "")
    expect(page.locator("#grid .cells")).to_have_count(1)


def test_the_search_says_what_matched(lab, visit):
    replaced, removed = (
        next(each["old"] for each in lab.json("history", host)["changes"] if each["field"] == "gpu").split()[
            -1
        ]
        for host in ("gpu004", "gpu017")
    )
    page = visit()
    for query, hosts, reason in [
        ("113-m3000100-103", ["gpu017"], "gpu.vbios: 113-M3000100-103"),
        ("gpu[001-003,020]!gpu002,nv01", ["gpu001", "gpu003", "gpu020", "nv01"], "in gpu[001-003,020]"),
        ("@login", ["login1", "login2"], "in @login"),
        ("rack=r3 h100", ["nv01", "nv02"], "label.rack: r3"),
        ("narrow-link", ["nv03"], "warning narrow-link: gpu.pcie_width: 8 lanes"),
        (removed, ["gpu017"], "GPU removed"),
        (replaced, ["gpu004"], "GPU replaced"),
    ]:
        page.fill("#search", query)
        expect(page.locator("#list a")).to_have_text(hosts)
        expect(page.locator("#list [data-head=matched]").first).to_contain_text(reason)
    page.fill("#search", "gpu[1-999999999999]")
    expect(page.locator("#matches")).to_contain_text("0 of 32 hosts")
    page.click("#attention a:text('gpu[019-022]')")
    expect(page.locator("#list a")).to_have_count(4)
    expect(page.locator("#list")).to_be_in_viewport()


def test_severity_advice_and_what_is_waived(lab, visit):
    page = visit()
    page.click("#waived summary")
    expect(page.locator("#waived").get_by_text("Waived: the job prolog sets it")).to_be_visible()
    open_host(page, "gpu017")
    expect(page.locator("dialog .rule").first).to_have_text(
        re.compile("missing-device critical.*Drain the node")
    )
    page.click("dialog button")
    page.wait_for_url(lambda url: "host=" not in url)
    open_host(page, "gpu021")
    page.click("dialog summary:text('waived')")
    expect(page.locator("dialog").get_by_text("Waived: the job prolog sets it")).to_be_visible()


def test_on_a_phone(lab, visit):
    page = visit(address="#group=label.rack&search=gpu", **PHONE)
    assert sticking_out(page, "body") == []
    open_host(page, "gpu017")
    page.eval_on_selector_all("dialog details", "all => all.forEach(e => e.open = true)")
    assert sticking_out(page, "dialog") == []
    page.eval_on_selector("dialog", "e => e.scrollTo(500, 1500)")
    page.click("dialog button")
    page.wait_for_url(lambda url: "host=" not in url)
    open_host(page, "nv03")
    assert page.eval_on_selector("dialog", "e => [e.scrollLeft, e.scrollTop]") == [0, 0]


def test_as_a_mail_program_shows_it(lab, visit):
    page = visit(java_script_enabled=False, color_scheme="dark", **PHONE)
    assert lightness(page) < 40
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
    for part in ("#attention .rule", "#grid span", "#legend small", "figure svg", "#changes td"):
        expect(page.locator(part).first).to_be_visible()
    expect(page.locator("#search")).to_be_hidden()


def test_in_print(lab, visit):
    page = visit(viewport={"width": 720, "height": 1000})
    page.click("#theme")
    assert lightness(page) < 40
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert lightness(page) == 255
    expect(page.locator("nav")).to_be_hidden()
    expect(page.locator("#waived .rule").first).to_be_visible()
    assert sticking_out(page, "body") == []
    assert page.locator("#changes td").last.bounding_box()["width"] > 300
    open_host(page, "gpu017")
    assert page.eval_on_selector("dialog", "e => e.getBoundingClientRect().top + scrollY") == 0
    expect(page.locator("main")).to_be_hidden()
    assert sticking_out(page, "dialog") == []
    assert page.pdf().count(b"/Type /Page\n") > 1


def test_a_long_node_set_is_folded_away(site, visit):
    names = [f"{word}-storage-server" for word in ("ash", "birch", "cedar", "elm")]
    site.night_of([machines.cpu_only(name) for name in names], down=names)
    page = visit()
    for part in ("#attention td", "#legend"):
        assert names[0] not in page.inner_text(part)
        page.click(f"{part} summary:text('4 hosts')")
        assert ",".join(names) in page.inner_text(part)


def test_print_has_every_host(lab, visit):
    page = visit()
    expect(page.locator("#list a")).to_have_count(25)
    page.evaluate(
        "addEventListener('beforeprint', () => printed = document.querySelectorAll('#list a').length)"
    )
    page.pdf()
    assert page.evaluate("printed") == 32
    expect(page.locator("#list a")).to_have_count(25)


def test_links_take_the_keyboard_along(lab, visit):
    page = visit()
    for link, next_stop in [
        ("nav a[href='#hosts']", "#search"),
        ("nav a[href='#fleet']", "#colour-by"),
        ("#attention a:text('gpu[019-022]')", "#search"),
    ]:
        page.press(link, "Enter")
        expect(page.locator("section:focus")).to_be_in_viewport()
        page.keyboard.press("Tab")
        expect(page.locator(next_stop)).to_be_focused()
    tile = page.locator("#grid a[href='#host=gpu017']")
    tile.press("Enter")
    expect(page.locator("dialog button")).to_be_focused()
    page.keyboard.press("Escape")
    page.wait_for_url(lambda url: "host=" not in url)
    expect(tile).to_be_focused()


def test_on_a_phone_the_search_box_stays_where_it_is(lab, visit):
    page = visit(**PHONE)
    page.click("nav a[href='#hosts']")
    box = page.locator("#search")
    place = box.bounding_box()
    for key in "gpu017x":
        box.press(key)
        assert box.bounding_box() == place
    expect(page.locator("#matches")).to_contain_text("0 of 32")
