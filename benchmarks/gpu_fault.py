"""A job's crash on a real NVIDIA GPU: `python -m benchmarks.gpu_fault`. It needs nvcc, and the kernel's log.

A kernel writes out of bounds between two scans. That must be one `info` incident with the GPU's serial, and
neither a finding nor mail. It prints no serial.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

CRASH = r"""
#include <cstdio>
__global__ void stray(float *x) { x[1L << 40] = 1; }
int main() {
    float *x;
    if (cudaMalloc(&x, 4)) return 1;
    stray<<<1, 1>>>(x);
    puts(cudaGetErrorString(cudaDeviceSynchronize()));
}
"""


def main(folder: Path) -> bool:
    def inv(*arguments: str) -> str:
        command = [sys.executable, "-m", "inv", *arguments, "-i", str(folder / "inventory.yaml")]
        return subprocess.run(command, stdout=subprocess.PIPE, text=True).stdout

    def events() -> list[dict[str, object]]:
        return list(json.loads(inv("events", "--all", "--format", "json"))["events"])

    (folder / "inventory.yaml").write_text("hosts: [{name: here, transport: local}]")
    (folder / "crash.cu").write_text(CRASH)
    subprocess.run(["nvcc", "-arch=native", "-o", folder / "crash", folder / "crash.cu"], check=True)
    mail, before = inv("scan", "--quiet"), events()
    subprocess.run([folder / "crash"], check=True)
    mail, after = mail + inv("scan", "--quiet"), events()
    mail, later = mail + inv("scan", "--quiet"), events()

    serials = [gpu["serial"] for gpu in json.loads(inv("show", "here", "--format", "json"))["gpus"]]
    findings = json.loads(inv("audit", "--format", "json"))["findings"]
    new = [each for each in after if each not in before]
    for each in new:
        print(each | {"serial": "the GPU's" if each["serial"] in serials else "NOT THE GPU'S"})
    print(f"incidents: {len(before)}, then {len(after)}, then {len(later)}; {len(findings)} findings")
    print(f"mail: {mail!r}")
    is_one = [(each["severity"], each["serial"] in serials) for each in new] == [("info", True)]
    return is_one and later == after and not findings and not mail


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(0 if main(Path(temporary)) else 1)
