"""A month in a simulated fleet. `pytest -s -n 0 -k month` prints its mails."""

from tests.lab import machines
from tests.lab.nights import Nights, xid


def mails(site):
    """Store the month, and return each night's mail by its day of March 2025."""
    nv = {number: machines.h100(f"nv{number:02d}") for number in range(1, 17)}
    for machine in nv.values():
        del machine.gpus[4:]
    nights = Nights(site, *list(nv.values())[:14], with_nvml=True)
    found, down, weak = {1: nights.mail()}, set(), nv[3].gpus[2]
    original = weak.serial, weak.unique_id

    def swap(machine, *numbers):
        nights.reboot(machine)
        for number in numbers:
            machine.replace_gpu(number)

    def upgrade(*numbers):
        for machine in map(nv.get, numbers):
            nights.reboot(machine)
            machine.kernel, machine.driver_version = "5.15.0-130-generic", "550.144.03"

    def fall_off():
        nights.log(nv[3], xid(weak, 79))
        nights.reboot(nv[3])

    def come_back():
        nights.reboot(nv[9])
        nv[9].gpus[0].serial, nv[9].gpus[0].unique_id = original

    days = {
        2: [lambda: nights.log(nv[1], *[xid(nv[1].gpus[0], 13)] * 50)],
        3: [fall_off],
        5: [lambda: down.add("nv07")],
        7: [down.clear, lambda: setattr(nv[7].gpus[1], "slot_width", 8)],
        9: [fall_off, lambda: upgrade(11, 12)],
        12: [
            lambda: down.add("nv05"),
            fall_off,
            lambda: nights.log(nv[8], xid(nv[8].gpus[3], 119)),
            lambda: nights.log(nv[10], "watchdog: BUG: soft lockup - CPU#7 stuck for 26s! [python:4711]"),
            lambda: setattr(nv[7].gpus[1], "slot_width", 16),
            lambda: nights.fleet.extend([nv[15], nv[16]]),
            lambda: upgrade(1, 2, 4, 6),
            lambda: swap(nv[13], 0, 1, 2, 3),
        ],
        13: [down.clear, lambda: nights.reboot(nv[8])],
        14: [lambda: site.run("note", original[0], "RMA 88213"), lambda: swap(nv[3], 2)],
        17: [lambda: upgrade(3, 5, 7, 8, 9, 10, 13, 14, 15, 16)],
        20: [lambda: nights.log(nv[2], "EDAC MC0: 40 CE memory read error on DIMM_B1 (channel:1 slot:0)")],
        24: [lambda: nv[6].gpus.pop(1), lambda: nights.log(nv[6], xid(machines.h100("nv06").gpus[1], 79))],
        28: [come_back],
    }
    for day in range(2, 31):
        for happen in days.get(day, ()):
            happen()
        nights.next(down)
        found[day] = nights.mail()
    return found
