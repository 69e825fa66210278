"""Bring a NetBox's devices up to date with their serials and modules. All that inv makes has its tag."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from collector.errors import InputError
from collector.text import one_line
from collector.urls import refuse_plain_http
from reports.export.assets import BOARD, CHASSIS, Asset, chassis_serial
from reports.phrases import counted
from reports.rows import Table

try:
    import pynetbox
    import requests
except ImportError as error:
    raise InputError("NetBox needs pynetbox: pip install 'fleetinv[netbox]'") from error

TAG = "inv"
ADD, UPDATE, LEAVE, FAILED = "add", "update", "leave", "failed"
TIMEOUT = 60
#: The longest texts that NetBox stores. `MAX_BAY` is for a bay's name and label, and `MAX_NAME` for a
#: manufacturer and a model.
MAX_SERIAL = MAX_PART_NUMBER = 50
MAX_BAY = 64
MAX_NAME = 100
MAX_DESCRIPTION = 200


class Step(NamedTuple):
    """One thing that was done in NetBox, or left alone. The fields are the columns of the output."""

    host: str
    action: str
    what: str
    detail: str


class _Session(requests.Session):
    """An HTTP session with a timeout, and without redirects, which would turn a write into a read."""

    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        return super().send(request, **options | {"timeout": TIMEOUT, "allow_redirects": False})


def connect(environment: Mapping[str, str]) -> Any:
    """Return a client for the NetBox that the environment names. No error repeats the URL or the token."""
    url, token = (environment.get(name, "").strip() for name in ("NETBOX_URL", "NETBOX_TOKEN"))
    if not url or not token:
        raise InputError("set NETBOX_URL, such as https://netbox.example.org, and NETBOX_TOKEN")
    if not re.fullmatch(r"https?://([\w.-]+|\[[0-9a-f:]+\])(:\d+)?(/[\w./-]*)?", url, re.ASCII):
        raise InputError("write NETBOX_URL as https://netbox.example.org, with no user or password")
    refuse_plain_http(url, "token")
    if not re.fullmatch(r"[\w.-]+", token, re.ASCII):
        raise InputError("NETBOX_TOKEN must be the token alone, without `Token` or `Bearer`")
    api = pynetbox.api(url.rstrip("/").removesuffix("/api"), token=token)
    api.http_session = _Session()
    return api


def synchronise(api: Any, assets: Iterable[Asset], apply: bool) -> Iterator[Step]:
    """Update NetBox, or without `apply` only plan that. Yield each step once it is done.

    If NetBox refuses a change, the rest of that host is skipped, and the other hosts go on.
    """
    by_host = defaultdict(list)
    for asset in assets:
        by_host[asset.host].append(asset)
    try:
        netbox = _NetBox(api, apply)
        for host, host_assets in by_host.items():
            try:
                yield from (Step(host, *step) for step in netbox.update_host(host, host_assets))
            except pynetbox.RequestError as error:
                yield Step(host, FAILED, "device", _refusal(error, api.token))
    except pynetbox.RequestError as error:
        raise InputError(_refusal(error, api.token)) from None
    except pynetbox.ContentError:
        raise InputError(
            "the server at NETBOX_URL does not answer as NetBox's API does; check the address"
        ) from None
    except requests.exceptions.SSLError:
        raise InputError("NetBox's certificate is not trusted; name its CA in REQUESTS_CA_BUNDLE") from None
    except requests.RequestException as error:
        raise InputError(f"NetBox does not answer at NETBOX_URL: {type(error).__name__}") from None


def _refusal(error: Any, token: str) -> str:
    """Return the message for an error that NetBox answered with, without the token."""
    answer = error.req
    is_json = "json" in answer.headers.get("Content-Type", "")
    words = answer.text.replace(token, "...") if is_json else "is NETBOX_URL right?"
    return f"NetBox answered {answer.status_code}: {one_line(words, 300)}"


def _has_our_tag(record: Any) -> bool:
    return any(tag.slug == TAG for tag in record.tags)


def _is_described_by_hand(module: Any) -> bool:
    """Return whether a person wrote a module's description. inv writes only the firmware there."""
    return bool(module.description) and not module.description.startswith("firmware ")


def _fit(text: str | None, limit: int) -> str:
    """Return a text as NetBox will store it, so that the next run finds it unchanged."""
    return one_line(text or "", limit).strip()


class _NetBox:
    def __init__(self, api: Any, apply: bool) -> None:
        """Load inv's tag and the manufacturers from NetBox. Without `apply`, nothing is ever written."""
        self._dcim, self._extras, self._apply = api.dcim, api.extras, apply
        self._tag = api.extras.tags.get(slug=TAG)
        #: The id of each manufacturer, under both its name and its slug.
        self._makers = {}
        for maker in api.dcim.manufacturers.all():
            self._makers[maker.name.lower()] = self._makers[maker.slug.lower()] = maker.id
        #: The id of each module type, by maker and model. It is None for one that a dry run would have made.
        self._types: dict[tuple[str, str], int | None] = {}

    def _create(self, endpoint: Any, **values: object) -> int | None:
        """Create an object with inv's tag, and return its id. A dry run creates nothing, and returns None."""
        if not self._apply:
            return None
        if not self._tag:
            self._tag = self._extras.tags.create(name=TAG, slug=TAG, description="Made and kept by inv")
        return int(endpoint.create(**values, tags=[self._tag.id]).id)

    def _update(self, endpoint: Any, record: Any, values: Mapping[str, object]) -> None:
        if self._apply:
            endpoint.update([{"id": record.id, **values}])

    def update_host(self, host: str, assets: Sequence[Asset]) -> Iterator[tuple[str, str, str]]:
        """Update one host's serial and modules. Yield the action, object and detail of each step."""
        devices = self._devices(host)
        if len(devices) != 1:
            yield LEAVE, "device", f"NetBox has {counted(len(devices), 'device')} of this name"
            return
        (device,) = devices
        serial = _fit(chassis_serial(assets), MAX_SERIAL)
        if serial and serial != device.serial:
            self._update(self._dcim.devices, device, {"serial": serial})
            yield UPDATE, "device", f"serial {device.serial or 'none'} -> {serial}"
        yield from self._update_modules(
            device, [asset for asset in assets if asset.type not in (CHASSIS, BOARD)]
        )

    def _devices(self, host: str) -> list[Any]:
        """Return the NetBox devices that have a host's name.

        If there are none, try with or without the domain.
        """
        # In NetBox's filters, "ie" means equal and "isw" means starts with. Both ignore case.
        short, is_full, _ = host.partition(".")
        other = {"name__ie": short} if is_full else {"name__isw": f"{host}."}
        return list(self._dcim.devices.filter(name__ie=host)) or list(self._dcim.devices.filter(**other))

    def _update_modules(self, device: Any, assets: Sequence[Asset]) -> Iterator[tuple[str, str, str]]:
        """Add or update a module for each asset, and set the modules of missing parts offline."""
        bays = {bay.name: bay.id for bay in self._dcim.module_bays.filter(device_id=device.id)}
        modules = {module.module_bay.id: module for module in self._dcim.modules.filter(device_id=device.id)}
        entered_by_hand = [module for module in modules.values() if not _has_our_tag(module)]
        serials_by_hand = {module.serial.lower() for module in entered_by_hand if module.serial}
        for asset in assets:
            if _fit(asset.id, MAX_SERIAL).lower() in serials_by_hand:
                continue
            name = _fit(f"{asset.type.upper()} {asset.component}", MAX_BAY)
            module = modules.pop(bays.get(name), None)
            serial = _fit(asset.id, MAX_SERIAL) or (module.serial if module else "")
            if module and not _has_our_tag(module):
                if serial.lower() != module.serial.lower():
                    detail = (
                        "not updated, because inv did not create this module;"
                        f" the part in the host has serial {serial}"
                    )
                    yield LEAVE, name, detail
                continue
            if module and module.serial not in ("", serial) and module.asset_tag:
                detail = (
                    f"not updated, because the module's asset tag belongs to the part with serial"
                    f" {module.serial}; the part in the host has serial {serial}"
                )
                yield LEAVE, name, detail
                continue
            maker = _fit(asset.manufacturer, MAX_NAME) or "Unknown"
            model = _fit(asset.model, MAX_NAME) or asset.type.upper()
            yield from self._add_type((maker, model), asset)
            description = _fit(asset.firmware and f"firmware {asset.firmware}", MAX_DESCRIPTION)
            wanted = {"module_type": self._types[maker, model], "serial": serial, "description": description}
            if module:
                yield from self._change_module(name, module, wanted, model)
                continue
            if name not in bays:
                label = _fit(asset.slot, MAX_BAY)
                bays[name] = self._create(self._dcim.module_bays, device=device.id, name=name, label=label)
            place = {"device": device.id, "module_bay": bays[name]}
            self._create(self._dcim.modules, **place, **wanted, status="active", replicate_components=False)
            yield ADD, name, f"{model} {serial}".strip()
        for module in filter(_has_our_tag, modules.values()):
            yield from self._set_offline(module)

    def _add_type(self, key: tuple[str, str], asset: Asset) -> Iterator[tuple[str, str, str]]:
        """Look up the module type for a maker and a model. Create it, and the maker, if need be."""
        if key in self._types:
            return
        maker, model = key
        slug = re.sub(r"[^a-z0-9]+", "-", maker.lower()).strip("-") or "unknown"
        if not self._makers.keys() & {maker.lower(), slug}:
            self._makers[slug] = self._create(self._dcim.manufacturers, name=maker, slug=slug)
            yield ADD, "manufacturer", maker
        maker_id, types = self._makers.get(maker.lower()) or self._makers[slug], self._dcim.module_types
        existing = list(types.filter(manufacturer_id=maker_id, model__ie=model)) if maker_id else []
        if existing:
            self._types[key] = existing[0].id
            return
        part_number = _fit(asset.part_number, MAX_PART_NUMBER)
        self._types[key] = self._create(types, manufacturer=maker_id, model=model, part_number=part_number)
        yield ADD, "module type", f"{maker} {model}"

    def _change_module(
        self, name: str, module: Any, wanted: Mapping[str, object], model: str
    ) -> Iterator[tuple[str, str, str]]:
        """Update the attributes of a module that differ from the wanted ones."""
        stored = {
            "module_type": module.module_type.id,
            "serial": module.serial,
            "description": module.description,
        }
        changed = {key: value for key, value in wanted.items() if value != stored[key]}
        if _is_described_by_hand(module):
            changed.pop("description", None)
        if module.status.value == "offline":
            stored["status"], changed["status"] = "offline", "active"
        if changed:
            self._update(self._dcim.modules, module, changed)
            words = {key: f"{stored[key] or 'none'} -> {value or 'none'}" for key, value in changed.items()}
            if "module_type" in words:
                words["module_type"] = f"{module.module_type.model} -> {model}"
            yield UPDATE, name, "; ".join(f"{key} {text}" for key, text in words.items())

    def _set_offline(self, module: Any) -> Iterator[tuple[str, str, str]]:
        """Set the NetBox module of a removed part to "offline".

        The module is never deleted. NetBox would delete all that is attached to it, and its API cannot list
        that: releases and plugins add types, and a token's permissions hide objects.
        """
        if module.status.value == "active":
            self._update(self._dcim.modules, module, {"status": "offline"})
            yield UPDATE, module.module_bay.name, "status active -> offline; the part is gone"


def table(steps: Iterable[Step]) -> Table:
    return Table(list(Step._fields), [step._asdict() for step in steps], dict.fromkeys(Step._fields, str))


def summary(steps: Iterable[Step], apply: bool) -> str:
    """Return the last line of the output, which counts the steps."""
    actions = Counter(step.action for step in steps)
    changes = actions[ADD] + actions[UPDATE]
    done = "made" if apply else "to make; --apply writes to NetBox"
    parts = [f"{counted(changes, 'change')} {done}" if changes else "no changes"]
    if actions[LEAVE]:
        parts.append(f'{actions[LEAVE]} left alone (the rows marked "{LEAVE}" say why)')
    if actions[FAILED]:
        parts.append(f"{counted(actions[FAILED], 'host')} failed")
    return "; ".join(parts)
