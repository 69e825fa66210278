"""Each way in which a host can fail, around a real sshd."""

import contextlib
import socket

from tests.lab.relay import Relay
from tests.lab.sshd import Sshd, free_port, make_key, public

#: The reasons that are known only once a host's time is up.
SLOW = ("silent", "slow_banner", "login_script_hangs", "probe_hangs")

#: It ends when its connection does.
HANG = "while printf . >&2; do sleep 0.5; done"


@contextlib.contextmanager
def faults(sshd):
    """Yield, for each reason of failure, the settings that make a host behind `sshd` fail for it."""
    folder = sshd.folder
    sshd.restart("MaxStartups 100")  # It stands for many hosts, and some reach it by other ports.
    stranger, hanging = make_key(folder / "stranger"), make_key(folder / "hanging")
    sshd.authorize(hanging, f'command="{sshd.script("login", HANG)}"')
    # sshd passes on PAM's words as a banner, and then refuses.
    (folder / "banner").write_text("Access denied by pam_slurm_adopt: you have no active jobs on this node\n")
    (folder / "changed").write_text(sshd.known_hosts_line(stranger))
    (folder / "any_port").write_text(f"* {public(sshd.host_keys[0])}\n")
    relayed = {"known_hosts": str(folder / "any_port")}
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        Relay(sshd.port, trickles=True) as slow,
        Relay(sshd.port, cuts_after=6000) as cut,
        Sshd(folder / "slurm", f"Banner {folder / 'banner'}") as slurm,
    ):
        yield {
            "no_such_name": {"address": "no..such"},  # No resolver is even asked for this.
            "refused": {"port": free_port()},
            "silent": {"port": silent.getsockname()[1]},
            "slow_banner": relayed | {"port": slow.port},
            "login_denied": {"identity_file": str(stranger)},
            "no_slurm_job": {"port": slurm.port, "known_hosts": str(slurm.known_hosts)},
            "changed_key": {"known_hosts": str(folder / "changed")},
            "no_python": {"python": "python9"},
            "login_script_hangs": {"identity_file": str(hanging)},
            "connection_cut": relayed | {"port": cut.port},
            "probe_hangs": {"python": sshd.script("hang", HANG)},
            "endless_answer": {"python": sshd.script("endless", "yes")},
            "bad_answer": {"python": sshd.script("garbled", "echo '<inv-answer>!!</inv-answer>'")},
        }
