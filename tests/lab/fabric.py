"""Small InfiniBand subnets: as ibnetdiscover prints them, and in the real simulator."""

import os
import shlex
import subprocess
from itertools import count

from tests.lab import machines
from tests.lab.maintenance import small
from tests.site import night

FIRST_UPLINK = 31


class Subnet:
    """Switches and adapters by name. The text has the layout of rdma-core's ibnetdiscover.c."""

    def __init__(self):
        self.guids, self.descriptions, self.links = {}, {}, {}
        self.switches, self.first_lid = [], 1
        self._numbers = count(0xB83FD20300000010, 16)

    def add_switch(self, name, description=None):
        self.switches.append(name)
        self.guids[name] = next(self._numbers)
        self.descriptions[name] = description or f"MF0;{name}:MQM8700/U1"

    def add_adapter(self, name, guid=None):
        """Add an adapter. `name` is also its description, and `guid` is its port's."""
        self.guids[name] = guid or next(self._numbers) + 1
        self.descriptions[name] = name

    def plug(self, end, far_end, rate="4xHDR"):
        """Connect two ends, each a node's name and a port's number. Their former cables are removed."""
        self.unplug(end)
        self.unplug(far_end)
        self.links[end], self.links[far_end] = (far_end, rate), (end, rate)

    def unplug(self, end):
        """Remove the cable at an end, if there is one."""
        if end in self.links:
            del self.links[self.links.pop(end)[0]]

    def swap(self, end, other_end):
        """Swap the cables at two ends."""
        far_end, other_far_end = self.links[end][0], self.links[other_end][0]
        self.plug(end, other_far_end)
        self.plug(other_end, far_end)

    def set_rate(self, end, rate):
        self.plug(end, self.links[end][0], rate)

    def replace_switch(self, name):
        """Give a switch a new GUID, and keep its cables."""
        self.guids[name] = next(self._numbers)

    def guid(self, name):
        return f"0x{self.guids[name]:016x}"

    def node_id(self, name):
        """Return a node's id in a walk. ibsim gives an adapter's first port the node's GUID plus one."""
        return f"S-{self.guids[name]:016x}" if name in self.switches else f"H-{self.guids[name] - 1:016x}"

    def text(self, without=()):
        """Return the walk. The nodes in `without` do not answer, and so hide their adapters too."""
        links = {
            end: link
            for end, link in self.links.items()
            if end[0] not in without and link[0][0] not in without
        }
        lines = ["#", "# Topology file: generated on Sat Mar  1 02:00:00 2025", "#"]
        for name in self.guids:
            ports = sorted(port for node, port in links if node == name)
            if ports:
                lines += [
                    "",
                    *self._heading(name),
                    *(self._port(name, port, *links[name, port]) for port in ports),
                ]
        return "\n".join(lines) + "\n"

    def _lid(self, name):
        return self.first_lid + list(self.guids).index(name)

    def _heading(self, name):
        """Return the lines that start a node's block."""
        node, description = self.node_id(name), self.descriptions[name]
        guid = f"0x{int(node[2:], 16):x}"
        if name in self.switches:
            start = f'Switch\t40 "{node}"\t\t# "{description}" enhanced port 0 lid {self._lid(name)} lmc 0'
            return [
                "vendid=0x2c9",
                "devid=0xd2f0",
                f"sysimgguid={guid}",
                f"switchguid={guid}({guid[2:]})",
                start,
            ]
        start = f'Ca\t1 "{node}"\t\t# "{description}"'
        return ["vendid=0x2c9", "devid=0x101b", f"sysimgguid={guid}", f"caguid={guid}", start]

    def _port(self, name, port, far_end, rate):
        """Return the line for one cabled port."""
        far_name, far_port = far_end
        own_guid = "" if name in self.switches else f"({self.guids[name]:x}) "
        own_lid = "" if name in self.switches else f"lid {self._lid(name)} lmc 0 "
        far_guid = "" if far_name in self.switches else f"({self.guids[far_name]:x}) "
        remark = f'# {own_lid}"{self.descriptions[far_name]}" lid {self._lid(far_name)} {rate}'
        return f'[{port}]{own_guid}\t"{self.node_id(far_name)}"[{far_port}]{far_guid}\t\t{remark}'


def on_rails(hosts, per_rack=4):
    """Return a subnet with two spines, and for each rack a leaf for each of two rails.

    `hosts` has machines, or only names. Leaf `leaf-R-K` has rail R of rack K, and four uplinks.
    """
    subnet = Subnet()
    for spine in ("spine1", "spine2"):
        subnet.add_switch(spine)
    spine_ports = count(1)
    for number, host in enumerate(hosts):
        rack, port = divmod(number, per_rack)
        for rail in (0, 1):
            leaf = f"leaf-{rail}-{rack}"
            if leaf not in subnet.switches:
                subnet.add_switch(leaf)
                for uplink, spine in enumerate(["spine1", "spine1", "spine2", "spine2"], FIRST_UPLINK):
                    subnet.plug((leaf, uplink), (spine, next(spine_ports)))
            is_machine = isinstance(host, machines.Machine)
            adapter = f"{host.name if is_machine else host} mlx5_{rail}"
            subnet.add_adapter(adapter, host.nics[rail].guid if is_machine else None)
            subnet.plug((leaf, port + 1), (adapter, 1))
    return subnet


def names(number):
    """Return the names n1, n2 and so on."""
    return [f"n{index}" for index in range(1, number + 1)]


def hosts(number):
    """Return small machines called n1, n2 and so on."""
    return list(map(small, names(number)))


def ingest(site, text, number, *arguments):
    """Store a walk as of a night, and return the run's JSON."""
    (site.folder / "walk.txt").write_text(text)
    return site.json("ingest", "walk.txt", "--at", night(number), *arguments)


def findings(site, *arguments):
    """Return the rule and the switch of each finding on the fabric."""
    return [(row["rule"], row["switch"]) for row in site.json("audit", *arguments)["fabric"]]


class Simulator:
    """The real ibsim. `bin` has an `ibnetdiscover` that runs the real one against it, and a plain `sudo`."""

    def __init__(self, find, subnet, folder):
        self.bin = folder / "bin"
        self.bin.mkdir()
        (folder / "subnet.txt").write_text(subnet.text())
        socket = f"inv-{os.getpid()}-{os.urandom(4).hex()}"
        first_adapter = next(name for name in subnet.guids if name not in subnet.switches)
        variables = f"IBSIM_SOCKNAME={socket} SIM_HOST={subnet.node_id(first_adapter)}"
        real = shlex.join([find("ibsim-run"), find("ibnetdiscover")])
        self._script("ibnetdiscover", f'cd {folder}; echo "$@" >> calls; {variables} exec {real} "$@"')
        self._script("sudo", 'shift; exec "$@"')
        self._process = subprocess.Popen(
            [find("stdbuf"), "-o0", find("ibsim"), "-s", folder / "subnet.txt"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"IBSIM_SOCKNAME": socket},
            bufsize=0,
        )
        self._await_prompt()

    def _script(self, name, line):
        (self.bin / name).write_text(f"#!/bin/sh\n{line}\n")
        (self.bin / name).chmod(0o755)

    def _await_prompt(self):
        output = b""
        while not output.endswith(b"sim> "):
            chunk = self._process.stdout.read(4096)
            assert chunk, output
            output += chunk

    def command(self, line):
        """Type a line at ibsim's prompt, and wait until it is done."""
        self._process.stdin.write(f"{line}\n".encode())
        self._await_prompt()

    def stop(self):
        self._process.kill()
        self._process.communicate()
