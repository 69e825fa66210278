"""Lines become incidents. The texts are those of Linux and of the vendors' drivers."""

from itertools import product

import pytest

from collector.events import catalogue
from collector.events.meaning import RESET
from tests.lab.nights import events

GPU = "NVRM: Xid (PCI:0000:47:00): "
AER = "pcieport 0000:45:01.1: PCIe Bus Error: severity=%s, type=Data Link Layer, (Receiver ID)"
AMD = "amdgpu 0000:47:00.0: amdgpu: "
MCE = "mce: [Hardware Error]: CPU 0: Machine Check"
MLX = "mlx5_core 0000:11:00.0: "


def ingest(site, *lines):
    """A line is its text, or its seconds and its text."""
    timed = (line if isinstance(line, tuple) else (1000 + n / 1000, line) for n, line in enumerate(lines))
    (site.folder / "node.log").write_text("".join(f"[{seconds:.6f}] {text}\n" for seconds, text in timed))
    assert site.run("ingest", "node.log", "--at", "2025-03-01T12:00Z").status == 0
    return events(site, keys=["kind", "code", "count", "severity", "action"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "answer"),
    [
        ("NVRM: Xid (0000:03:00): 14, Channel 00000001", "xid 14 info none"),
        ("NVRM: Xid (PCI:0000:47:00 GPU-I:05 GPU-CI:00): 31, pid=1, name=a, Ch 8", "xid 31 info none"),
        (GPU + "999, pid='<unknown>', name=<unknown>, news", "xid 999 warning watch"),
        (GPU + "13, pid=7, name=x): 79, , Graphics Exception", "xid 13 info none"),
        (
            GPU + "154, GPU recovery action changed from 0x0 (None) to 0x2 (OS Reboot)",
            "xid 154 critical reboot",
        ),
        (GPU + "154, GPU recovery action changed from 0x1 (PF FLR) to 0x0 (None)", "xid 154 info none"),
        ("nvidia-nvswitch0: SXid (PCI:0000:05:00.0): 12020, Fatal, Link 1 x", "sxid 12020 critical reboot"),
        (AMD + "3 uncorrectable hardware errors detected in umc block", "amdgpu uncorrected critical reset"),
        (AMD + "Saved bad pages 90 reaches threshold value 90", "amdgpu bad-pages critical replace"),
        (AMD + "GPU reset(2) failed", "amdgpu reset-failed critical reboot"),
        (AMD + "ring sdma0 timeout, signaled seq=1, emitted seq=2", "amdgpu hang warning watch"),
        (AER % "Corrected", "pcie corrected info none"),
        (AER % "Uncorrected (Non-Fatal)", "pcie nonfatal warning watch"),
        (AER % "Uncorrectable (Non-Fatal)", "pcie nonfatal warning watch"),
        (AER % "Uncorrectable (Fatal)", "pcie fatal critical reset"),
        ("EDAC MC1: 1 UE memory read error on DIMM_A1 (channel:0)", "memory uncorrected critical reboot"),
        ("mce: [Hardware Error]: Machine check events logged", "memory mce-corrected info none"),
        (
            MLX + "poll_health:825:(pid 0): device's health compromised - reached miss count",
            "nic fatal critical reset",
        ),
        ("nvme nvme0: I/O 12 QID 3 timeout, reset controller", "disk timeout warning watch"),
        ("nvme nvme0: Disabling device after reset failure: -19", "disk disabled critical reboot"),
        (
            "watchdog: BUG: soft lockup - CPU#3 stuck for 23s! [python:4242]",
            "kernel soft-lockup warning watch",
        ),
        ("NMI watchdog: Watchdog detected hard LOCKUP on cpu 3", "kernel hard-lockup critical reboot"),
        (AMD + "GPU reset end with ret = -62", "amdgpu reset-failed critical reboot"),
        (AMD + "device lost from bus!", "amdgpu off-bus critical reboot"),
        (AMD + "RAS records:130 exceed threshold:128", "amdgpu bad-pages critical replace"),
        (AMD + "MODE1 reset", "amdgpu reset info none"),
        (MCE + " Exception: 0 Bank 5: 8c00004000010090", "memory mce-corrected info none"),
        (MCE + " Exception: 5 Bank 5: b200000000070f0f", "memory mce critical reboot"),
        (MCE + ": 0 Bank 5: bea0000000000108", "memory earlier warning watch"),
        ("[Hardware Error]: event severity: fatal", "memory earlier warning watch"),
        ("nvme 0000:2c:00.0: AER: aer_status: 0x00000001, aer_mask: 0x0", "pcie corrected info none"),
        (MLX + "poll_health:694:(pid 0): Fatal error 1 detected", "nic fatal critical reset"),
        (MLX + "temp_warn:173:(pid 0): High temperature on sensors", "nic hot warning watch"),
        (MLX + "Port module event[error]: module 0, Cable error, Bus stuck", "nic cable warning watch"),
        (
            "XFS (md0): Filesystem has been shut down due to log error (0x2).",
            "disk read-only critical reboot",
        ),
        ("print_req_error: critical medium error, dev nvme0n1, sector 8", "disk io-error warning watch"),
        ("XFS (md0): User initiated shutdown received. Shutting down filesystem", None),
        ("nvme nvme0: Device not ready; aborting shutdown, CSTS=0x1", None),
        (AMD + "GPU reset end with ret = 0", None),
        (AMD + "0 uncorrectable hardware errors detected in umc block", None),
        ("pcieport 0000:00:01.1: AER: enabled with IRQ 26", None),
        ("nvme nvme0: Shutdown timeout set to 8 seconds", None),
        (AMD + "0 correctable hardware errors detected in total in umc block", None),
        ("EDAC MC0: Giving out device to module amd64_edac controller F19h: DEV 0000:00:18.3", None),
        ("python[12]: segfault at 0 ip 0 sp 0 error 4 in NVRM: Xid (PCI:0000:47:00): 79, x", None),
    ],
)
def test_one_line(site, line, answer):
    found = [" ".join(each[:2] + each[3:]) for each in ingest(site, line)]
    assert found == ([answer] if answer else [])


@pytest.mark.parametrize(
    ("lines", "answer"),
    [
        (
            ["[drm:amdgpu_job_timedout [amdgpu]] *ERROR* ring sdma0 timeout", AMD + "GPU reset begin!"],
            ("0000:47:00.0", "hang", 1),
        ),
        (
            [
                "[drm:x [amdgpu]] *ERROR* hw_init of IP block <psp> failed",
                AMD + "Fatal error during GPU init",
            ],
            ("0000:47:00.0", "init-failed", 1),
        ),
        (
            [AMD + "GPU reset begin!", AMD + "GPU reset(1) failed", AMD + "GPU reset end with ret = -62"],
            ("0000:47:00.0", "reset-failed", 1),
        ),
        (
            ["nvidia-nvswitch2: SXid (PCI:0000:07:00.0): 20034, Fatal, Link 30 x", GPU + "74, NVLink: x"],
            ("0000:47:00.0", "74", 1),
        ),
        (
            [GPU + "149, NETIR Fatal", GPU.replace("47", "65") + "145, RLW Nonfatal"],
            ("0000:47:00.0", "149", 1),
        ),
        (
            [f"mlx5_core 0000:11:00.{function}: device's health compromised" for function in (1, 0)],
            ("0000:11:00.0", "fatal", 2),
        ),
        (
            ["NETDEV WATCHDOG: ib0 (mlx5_core): transmit queue 3 timed out", MLX + "TX timeout detected"],
            ("0000:11:00.0", "tx-timeout", 1),
        ),
        (
            ["mce: [Hardware Error]: Machine check events logged", MCE + ": 0 Bank 5: 8c00004000010090"],
            (None, "mce-corrected", 1),
        ),
        (["mce: [Hardware Error]: Machine check events logged"] * 3, (None, "mce-corrected", 3)),
        (["EDAC MC0: 2 CE Single-bit ECC on unknown memory (node:0)"], (None, "corrected", 2)),
        (
            [
                f"[Hardware Error]: {text}"
                for text in (
                    "event severity: fatal",
                    "  section_type: PCIe error",
                    "  device_id: 0000:83:00.0",
                )
            ],
            ("0000:83:00.0", "earlier", 1),
        ),
        (
            [f"nvme 0000:2c:00.0: AER: {name}: 0x00004000" for name in ("aer_status", "aer_uncor_severity")],
            ("0000:2c:00.0", "nonfatal", 1),
        ),
    ],
)
def test_one_cause_is_one_incident_on_its_device(site, lines, answer):
    ingest(site, *lines)
    assert events(site, keys=["component", "code", "count"]) == [answer]


def test_crashes_in_many_wordings_leave_room_for_a_fault(site):
    crashes = [GPU + "31, MMU Fault: ENGINE " + "".join(word) for word in product("XYZ", repeat=6)]
    assert [each[1:3] for each in ingest(site, *crashes, GPU + "79, x")] == [("31", 729), ("79", 1)]


def test_a_pause_or_another_gpu_begins_another_incident(site):
    lines = [(1000, GPU + "92, x"), (1500, GPU + "92, x"), (1501, GPU.replace("47", "65") + "92, x")]
    assert [each[2] for each in ingest(site, *lines, (9000, GPU + "92, x"))] == [2, 1, 1]


def test_a_jobs_crash_does_not_hide_a_fault_nor_join_it(site):
    assert ingest(site, GPU + "13, x", GPU + "43, x", GPU + "48, x") == [
        ("xid", "13", 2, "info", "none"),
        ("xid", "48", 1, "critical", "reset"),
    ]


def test_consequences_fold_into_their_cause_only_if_they_come_with_it(site):
    switch = "nvidia-nvswitch0: SXid (PCI:0000:05:00.0): 20034, Fatal, Link 48 LTSSM Fault Up"
    others = [(1001, f"NVRM: Xid (PCI:0000:{bus}:00): 154, changed to 0x2 (Reboot)") for bus in (27, 65)]
    found = ingest(
        site,
        (999, AER % "Uncorrected (Fatal)"),
        (1000, GPU + "79, x"),
        *others,
        (1012, switch),
        (5000, switch),
    )
    assert [each[:2] for each in found] == [("xid", "79"), ("sxid", "20034")]


def test_corrected_errors_are_a_warning_once_they_are_many(site):
    assert ingest(site, *[AER % "Corrected"] * 9) == [("pcie", "corrected", 9, "info", "none")]
    assert ingest(site, *[AER % "Corrected"] * 10) == [("pcie", "corrected", 10, "warning", "watch")]


def test_a_replay_applies_a_better_catalogue_to_old_lines(site, monkeypatch):
    assert ingest(site, GPU + "999, x") == [("xid", "999", 1, "warning", "watch")]
    monkeypatch.setitem(catalogue.xids._BY_CODE, 999, catalogue.xids._UNKNOWN.critical(RESET))
    catalogue.understand.cache_clear()
    try:
        assert site.run("db", "check").status == 1
        assert site.run("db", "upgrade", "--replay").status == 0
        assert events(site, keys=["code", "action"]) == [("999", "reset")]
    finally:
        catalogue.understand.cache_clear()
