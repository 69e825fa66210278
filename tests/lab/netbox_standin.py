"""As much of NetBox's API as inv uses. `python -m tests.real_netbox` runs the same tests on the real one."""

import contextlib
import itertools
import json
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

TOKEN = "nbt_lab.0123456789"
#: The keys that refer to another record, and its table.
RELATED = {"module_bay": "module-bays", "module_type": "module-types", "tags": "tags"}
BLANK = {"serial": "", "description": "", "comments": "", "asset_tag": None, "tags": [], "custom_fields": {}}


def _matches(record, key, text):
    """Return whether a record passes one filter of a query, such as `name__isw=gpu`."""
    name, _, how = key.partition("__")
    value = str(record.get(name, record.get(name.removesuffix("_id"))))
    if how == "isw":
        return value.lower().startswith(text.lower())
    return key in ("limit", "offset", "brief") or (value.lower() == text.lower() if how else value == text)


class _Handler(BaseHTTPRequestHandler):
    def _answer(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "null")
        is_known = self.headers["Authorization"] == f"Bearer {TOKEN}"
        status, document = self._act(body) if is_known else (403, {"detail": "Invalid token"})
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())

    do_GET = do_POST = do_PATCH = _answer

    def _act(self, body):
        """Carry out a request, and return its status and its answer."""
        url = urlsplit(self.path)
        _, app, kind = url.path.strip("/").split("/")
        table = self.server.tables[kind]
        if self.command == "GET":
            found = [e for e in table.values() if all(_matches(e, *pair) for pair in parse_qsl(url.query))]
            return 200, {"count": len(found), "next": None, "results": list(map(self._shown, found))}
        if self.command == "PATCH":
            for change in body:
                table[change["id"]] |= change
            return 200, [self._shown(table[change["id"]]) for change in body]
        if self.server.tables["module-bays"].get(body.get("module_bay"), {}).get("enabled") is False:
            return 400, {"module_bay": ["This bay is disabled."]}
        number = next(self.server.numbers)
        table[number] = BLANK | body | {"id": number, "url": f"{self.server.url}/api/{app}/{kind}/{number}/"}
        return 201, self._shown(table[number])

    def _shown(self, record):
        """Return a record as the API shows it, with the records that it refers to."""
        shown = record | {"status": {"value": record.get("status"), "label": ""}}
        for key in RELATED.keys() & record.keys():
            table = self.server.tables[RELATED[key]]
            shown[key] = [table[each] for each in record[key]] if key == "tags" else table[record[key]]
        return shown

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def running():
    """Run the stand-in on loopback, and yield its URL and its token."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.tables, server.numbers = defaultdict(dict), itertools.count(1)
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server.url, TOKEN
        finally:
            server.shutdown()
