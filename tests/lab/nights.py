"""A fleet whose nights pass in step with its hosts' clocks, so that things can happen in between."""

import contextlib
import io
from datetime import timedelta

from db.archive import Archive
from inv.options import TextOrJson
from inv.render import news
from reports import ledger
from tests.site import FIRST_NIGHT

HOUR, DAY = 3600, 86400
#: These are the texts of NVIDIA's driver.
XIDS = {
    13: "Graphics SM Warp Exception on (GPC 0, TPC 0, SM 0): Out Of Range Address",
    48: "An uncorrectable double bit error (DBE) has been detected on GPU in the framebuffer at partition 6.",
    64: "Row Remapper Error: (0x0000000012bac1c3) - All reserved rows for bank are remapped",
    79: "GPU has fallen off the bus.",
    92: "High single-bit ECC error rate",
    119: "Timeout after 6s of waiting for RPC response from GPU0 GSP! Expected function 76.",
    154: "GPU recovery action changed from 0x0 (None) to 0x1 (GPU Reset Required)",
}


def xid(gpu, code, text=None):
    """Return the kernel's line for an Xid on a GPU."""
    text = text or XIDS.get(code, "Something new")
    return f"NVRM: Xid (PCI:{gpu.address[:-2]}): {code}, pid=1248209, name=secret_model, {text}"


class Nights:
    """Stores a fleet night by night, at 02:00 UTC. The first night is stored at once."""

    def __init__(self, site, *fleet, with_nvml=False):
        self.site, self.fleet, self.with_nvml = site, list(fleet), with_nvml
        for machine in fleet:
            machine.uptime = machine.uptime or 29 * DAY
        self.next()

    def next(self, down=()):
        """Let a day pass, and store the night. The hosts named in `down` cannot be reached."""
        for machine in self.fleet:
            machine.uptime = (machine.uptime or 0) + DAY
        self.site.night_of(self.fleet, down, self.with_nvml)

    def log(self, machine, *texts, hour=12):
        """Let a machine's kernel log these lines on the day after the last night."""
        start = machine.uptime + (hour - 2) * HOUR
        machine.kmsg += [(start + number / 1000, text) for number, text in enumerate(texts)]

    def reboot(self, machine, hour=18):
        """Reboot a machine by day. Its lines that no night has read are first ingested as a syslog."""
        last_night = FIRST_NIGHT + timedelta(days=self.site.nights - 1)
        unread = [(seconds, text) for seconds, text in machine.kmsg if seconds > machine.uptime]
        if unread:
            (self.site.folder / "syslog").write_text(
                "".join(
                    f"{(last_night + timedelta(seconds=seconds - machine.uptime)).isoformat()}"
                    f" {machine.name} kernel: [{seconds:.6f}] {text}\n"
                    for seconds, text in unread
                )
            )
            at = (last_night + timedelta(hours=hour - 2)).isoformat()
            assert self.site.run("ingest", "syslog", "--at", at).status == 0
        machine.reboot()
        machine.uptime = -(hour - 2) * HOUR

    def mail(self, format="text"):
        """Return what `inv scan --quiet` would print after the last night."""
        return self.site.reuse_step(("mail", format), lambda: self._print_news(format))

    def _print_news(self, format):
        with (
            contextlib.closing(Archive(str(self.site.db), write=True)) as archive,
            contextlib.redirect_stdout(io.StringIO()) as text,
        ):
            ledger.update(archive)
            news.print_news(archive, TextOrJson(format))
        return text.getvalue()

    def findings(self, *arguments):
        """Return the host, the rule, the value and the components of each finding."""
        found = self.site.json("audit", *arguments)["findings"]
        return [(each["host"], each["rule"], each["value"], each["components"]) for each in found]


def events(site, *arguments, keys=("component", "kind", "code", "count", "severity", "action")):
    """Return these keys of each incident that `inv events --all` lists."""
    return [tuple(map(each.get, keys)) for each in site.json("events", "--all", *arguments)["events"]]
