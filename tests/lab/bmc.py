"""Redfish trees in the shapes of DMTF's schemas, and a TLS server that can fail as BMCs do."""

import base64
import contextlib
import json
import ssl
import tarfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

import trustme

ROOT = "/redfish/v1"
USER, PASSWORD = "inv", "s3cr3t-Ünï"
HASH = "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08"
OK = {"Health": "OK", "State": "Enabled"}
SYSTEM, BIOS, PENDING = "/Systems/1", "/Systems/1/Bios", "/Systems/1/Bios/Settings"
POWER, IMAGES, LOG = (
    "/Chassis/1/Power",
    "/UpdateService/FirmwareInventory",
    "/Systems/1/LogServices/SEL/Entries",
)


def link(path):
    """Return Redfish's reference to a path."""
    return {"@odata.id": ROOT + path}


class Tree(dict):
    """Resources by their path below /redfish/v1."""

    def add(self, path, **properties):
        """Add a resource, as a member of the collection above it."""
        above, _, name = path.rpartition("/")
        self.setdefault(above, link(above) | {"Members": []})["Members"].append(link(path))
        self[path] = link(path) | {"Id": name} | properties

    def remove(self, path):
        """Remove a resource, also from the collection above it."""
        self[path.rpartition("/")[0]]["Members"].remove(link(path))
        del self[path]

    def log(self, created, message, severity="Critical", code="Platform.1.0.PowerSupplyFailure"):
        """Add an entry to the system's event log."""
        number = len(self[LOG]["Members"]) + 1
        self.add(
            f"{LOG}/{number}",
            EntryType="Event",
            Created=created,
            Severity=severity,
            Message=message,
            MessageId=code,
        )

    def write(self, folder):
        """Write the tree as a mockup, and return its folder."""
        for path, resource in self.items():
            (own := folder / f"redfish/v1{path}").mkdir(parents=True, exist_ok=True)
            (own / "index.json").write_text(json.dumps(resource))
        return folder


def of_mockup(tarball):
    """Return the tree in the tarball of a mockup."""
    with tarfile.open(tarball) as files:
        return Tree(
            (
                each.name.partition("redfish/v1")[2].removesuffix("/index.json"),
                json.load(files.extractfile(each)),
            )
            for each in files
            if each.name.endswith("index.json")
        )


def server_tree(serial, gpu_serials=()):
    """Return the tree of a healthy server, with some secrets among its BIOS settings."""
    tree = Tree()
    tree[""] = {
        "RedfishVersion": "1.11.0",
        "ProtocolFeaturesSupported": {"ExpandQuery": {"NoLinks": True, "Levels": True, "MaxLevels": 1}},
        **{name: link(f"/{name}") for name in ("Systems", "Managers", "Chassis", "UpdateService")},
    }
    tree.add("/Managers/1", ManagerType="BMC", FirmwareVersion="1.10", Status=dict(OK))
    tree.add(
        SYSTEM,
        Model="G593",
        SerialNumber=serial,
        BiosVersion="R09",
        PowerState="On",
        Status=dict(OK),
        **{name: link(f"{SYSTEM}/{name}") for name in ("Bios", "Processors", "LogServices")},
        Links={"ManagedBy": [link("/Managers/1")]},
    )
    tree.add(f"{SYSTEM}/Processors/CPU0", ProcessorType="CPU", Status=dict(OK))
    for number, own in enumerate(gpu_serials):
        tree.add(f"{SYSTEM}/Processors/GPU{number}", ProcessorType="GPU", SerialNumber=own, Status=dict(OK))
    attributes = {
        "ProcSMT": "Enabled",
        "NumaNodesPerSocket": 1,
        "SerialNumber": serial,
        "SHA256SetupPassword": HASH,
    }
    attributes |= {
        "IscsiDev1Con1ChapSecret": "chap-secret",
        "UrlBootFile": "https://me:url-secret@boot/x.efi",
    }
    tree[BIOS] = {
        "Id": "Bios",
        "Attributes": attributes,
        "@Redfish.Settings": {"SettingsObject": link(PENDING)},
    }
    tree[PENDING] = {"Id": "Settings", "Attributes": {"AdminPassword": "pending-secret"}}
    tree.add(f"{SYSTEM}/LogServices/SEL", Entries=link(LOG))
    tree[LOG] = {"Members": []}
    own = {"Power": link(POWER), "Links": {"ComputerSystems": [link(SYSTEM)]}}
    tree.add("/Chassis/1", ChassisType="RackMount", SerialNumber=f"C{serial}", Status=dict(OK), **own)
    tree.add(
        "/Chassis/UBB", ChassisType="Zone", SerialNumber=f"B{serial}", PartNumber="935-1", Status=dict(OK)
    )
    supply = {"PartNumber": "PWS-3K", "FirmwareVersion": "2.1", "LastPowerOutputWatts": 900}
    tree[POWER] = {
        "PowerSupplies": [
            supply | {"Name": f"PSU{n}", "SerialNumber": f"P{n}{serial}", "Status": dict(OK)}
            for n in range(4)
        ]
    }
    tree["/UpdateService"] = {"FirmwareInventory": link(IMAGES)}
    versions = {"BMC": "1.10", "Backup_BMC": f"0.{serial[-1]}", "CPLD": "F5", "HGX_FW_BMC_0": "22.10"}
    for name, version in (versions | {f"HGX_FW_PCIeRetimer_{n}": "2.7.20" for n in range(4)}).items():
        tree.add(f"{IMAGES}/{name}", Version=version, Status=dict(OK))
    return tree


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def setup(self):
        self.server.connections += 1
        self.request = self.server.context.wrap_socket(self.request, server_side=True)
        super().setup()

    def finish(self):
        with self.request:
            super().finish()

    def log_message(self, *_):
        pass

    def answer(self, status, body=None, **headers):
        """Send a response with a JSON body. The default body is an error's."""
        data = json.dumps(body or {"error": {"code": "Base.1.0.GeneralError"}}).encode()
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(data)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def do_GET(self):
        bmc = self.server
        path, _, query = self.path.removeprefix(ROOT).partition("?")
        path, options = path.rstrip("/"), parse_qs(query)
        bmc.requests.append(self.path)
        time.sleep(bmc.delay)
        login = "Basic " + base64.b64encode(f"{USER}:{bmc.password}".encode()).decode()
        if path and self.headers["Authorization"] != login:  # The service's root needs no login.
            self.answer(401)
        elif fault := bmc.faults.get(path) or bmc.faults.get("*"):
            self.answer(fault) if isinstance(fault, int) else fault(self)
        elif "$expand" in options and not bmc.expands:
            self.answer(400)
        elif path not in bmc.tree:
            self.answer(404)
        else:
            self.answer(200, self._page(path, options))

    def _page(self, path, options):
        """Return a resource with one page of its members, which are expanded if the request asks for that."""
        tree, size = self.server.tree, self.server.page_size
        resource = {key: value for key, value in tree[path].items() if key != "Members@odata.nextLink"}
        if "Members" in resource:
            members, skip = resource["Members"], int(options.get("$skip", [0])[0])
            resource["Members"], more = members[skip : skip + size], ""
            if "$expand" in options:
                resource["Members"] = [
                    tree.get(each["@odata.id"][len(ROOT) :], each) for each in resource["Members"]
                ]
                more = "&$expand=."
            if members[skip + size :]:
                resource["Members@odata.nextLink"] = f"{ROOT}{path}?$skip={skip + size}{more}"
        return resource


class Bmc(ThreadingHTTPServer):
    """A BMC on loopback that serves a tree, and only to GET.

    `faults` has, by path or for "*", a status or a function that answers.
    """

    def __init__(self, tree, ca=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.tree, self.faults, self.requests, self.connections = tree, {}, [], 0
        self.password, self.expands, self.page_size, self.delay = PASSWORD, True, 50, 0
        self.address, self.stopped = f"https://127.0.0.1:{self.server_port}", threading.Event()
        self.certify(ca)
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def certify(self, ca=None, name="127.0.0.1"):
        """Use a new certificate for `name`, signed by `ca` or by a new authority."""
        self.ca, self.context = ca or trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.ca.issue_cert(name).configure_cert(self.context)

    def allow_only(self, ciphers):
        """Speak TLS 1.2 with these ciphers, and an RSA key."""
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.context.maximum_version = ssl.TLSVersion.TLSv1_2
        self.context.set_ciphers(ciphers)
        self.ca.issue_cert("127.0.0.1", key_type=trustme.KeyType.RSA).configure_cert(self.context)

    def handle_error(self, *_):
        """Print nothing, since a client that hangs up is expected."""

    def __exit__(self, *_):
        self.stopped.set()
        self.shutdown()
        self.server_close()


def hang(handler):
    """Give no answer until the server stops."""
    handler.server.stopped.wait()


def pour(handler, chunk=b" " * 65536, pause=0):
    """Send an answer that has no end."""
    handler.send_response(200)
    handler.end_headers()
    with contextlib.suppress(OSError):
        while not handler.server.stopped.wait(pause):
            handler.wfile.write(chunk)
