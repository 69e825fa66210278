"use strict";
// Text from a host only ever reaches the page as a text node.
const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const fields = new Map(data.fields.map((field) => [field.name, field]));
const findings = new Map(data.findings);
const log = new Map(data.log);
const PAGE = 25;
const MARKS = "ABCDEFG";
const LISTED = ["host.system_product", "host.gpu_count", "gpu.model", "gpu.driver_version", "host.kernel"];
const FOLDED = ["cmdline", "modules", "parameters", "packages", "numa"];

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

const row = (heads, cells) =>
  make("tr", {}, ...heads.map((each) => make("th", {}, each)), ...cells.map((each) => make("td", {}, each)));

// For each host, the index of its value. See columns.py.
function indexes(field) {
  if (!field.indexes) {
    field.indexes = new Uint32Array(data.hosts.length);
    for (let at = 0, run = 0; run < field.runs.length; at += field.runs[run + 1], run += 2) {
      field.indexes.fill(field.runs[run], at, at + field.runs[run + 1]);
    }
  }
  return field.indexes;
}

const valueOf = (field, host) => field.values[indexes(field)[host]];
const summary = (value) => [...new Set([value ?? []].flat())].sort().join(", ");

// The grid

const cells = [...byId("grid").children];
const byFindings = {
  cells: cells.map((cell) => [cell.className, cell.textContent, cell.title]),
  legend: [...byId("legend").children],
};

function byField(field) {
  const labels = field.values.map((value) => summary(value) || "unknown");
  const ofHost = Array.from(indexes(field), (index) => labels[index]);
  const counts = new Map();
  for (const label of ofHost) counts.set(label, (counts.get(label) ?? 0) + 1);
  const ranked = [...counts].filter(([label]) => label !== "unknown").sort((a, b) => b[1] - a[1]);
  const looks = new Map(ranked.slice(0, MARKS.length).map(([label], n) => [label, [`cell tinted c${n}`, MARKS[n]]]));
  if (counts.has("unknown")) looks.set("unknown", ["cell unknown", "?"]);
  const other = ["cell tinted c7", "+"];
  const entries = [...looks].map(([label, look]) => [label, look, counts.get(label)]);
  const rest = ranked.slice(MARKS.length);
  if (rest.length) entries.push([`${rest.length} other values`, other, rest.reduce((sum, each) => sum + each[1], 0)]);
  return {
    cells: ofHost.map((label, host) => [...(looks.get(label) ?? other), `${data.hosts[host]}: ${label}`]),
    legend: entries.map(([label, [className, mark], count]) =>
      make("li", {}, make("b", { className }, mark), ` ${label} `, make("small", {}, count))),
  };
}

function colour() {
  const field = fields.get(byId("colour-by").value);
  const look = field ? byField(field) : byFindings;
  look.cells.forEach(([className, textContent, title], host) => Object.assign(cells[host], { className, textContent, title }));
  byId("legend").replaceChildren(...look.legend);
}

// The list of hosts

let shown = PAGE;

function matching(word) {
  const found = data.hosts.map((name) => name.toLowerCase().includes(word));
  for (const field of data.fields) {
    field.texts ??= field.values.map((value) => [value ?? []].flat().join("\n").toLowerCase());
    const hits = field.texts.map((text) => text.includes(word));
    if (hits.includes(true)) indexes(field).forEach((index, host) => (found[host] ||= hits[index]));
  }
  return found;
}

function list() {
  const tests = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean).map(matching);
  const hosts = [...data.hosts.keys()].filter((host) => tests.every((found) => found[host]));
  const columns = LISTED.filter((name) => fields.has(name));
  const rows = hosts.slice(0, shown).map((host) => {
    const name = data.hosts[host];
    const link = make("a", { href: `#host=${encodeURIComponent(name)}` }, name);
    const facts = columns.map((column) => summary(valueOf(fields.get(column), host)));
    return row([], [link, findings.get(name)?.length ?? "", ...facts]);
  });
  byId("list").replaceChildren(row(["host", "findings", ...columns], []), ...rows);
  byId("matches").textContent = `${hosts.length} of ${data.hosts.length} hosts`;
  byId("more").hidden = hosts.length <= shown;
}

// One host

// What all of a table's records share is said once. The rest has a row for each record.
function sheet(table, host) {
  const known = data.fields
    .filter((field) => field.table === table)
    .map((field) => [field, valueOf(field, host)])
    .filter(([, value]) => ![null, "unknown", "not set"].includes(value));
  const several = known.filter(([, value]) => Array.isArray(value) && value.length > 1);
  const shared = known.filter((each) => !several.includes(each));
  const parts = [make("table", {}, ...shared.map(([field, value]) => row([field.name], [summary(value)])))];
  if (several.length) {
    const records = several[0][1].map((_, record) => row([], several.map(([, value]) => value[record])));
    parts.unshift(make("table", {}, row(several.map(([field]) => field.name), []), ...records));
  }
  return known.length ? [make("details", { open: !FOLDED.includes(table) }, make("summary", {}, table), ...parts)] : [];
}

function openHost() {
  const name = new URLSearchParams(location.hash.slice(1)).get("host");
  const host = data.hosts.indexOf(name);
  if (host < 0) return byId("host").close();
  const picture = document.querySelectorAll("template.topology")[data.topologies[host]];
  const tables = [...new Set(data.fields.map((field) => field.table))];
  byId("host-name").textContent = name;
  byId("host-facts").replaceChildren(
    make("table", {}, ...[findings, log].flatMap((lines) => lines.get(name) ?? [])
      .map(([what, ...rest]) => row([], [make("b", {}, what), ...rest]))),
    picture?.content.cloneNode(true) ?? "",
    ...tables.flatMap((table) => sheet(table, host)),
  );
  if (!byId("host").open) byId("host").showModal();
  byId("host").scrollTop = 0;
}

byId("colour-by").append(...data.fields.map((field) => make("option", {}, field.name)));
byId("colour-by").addEventListener("change", colour);
byId("search").addEventListener("input", () => ((shown = PAGE), list()));
byId("more").addEventListener("click", () => ((shown *= 4), list()));
byId("host").addEventListener("close", () => {
  // A fragment that names nothing leaves the page where it is.
  if (!byId("host").open && location.hash.startsWith("#host=")) location.replace("#-");
});
byId("theme").addEventListener("click", () => {
  const root = document.documentElement.classList;
  const dark = root.contains("dark") || (!root.contains("light") && matchMedia("(prefers-color-scheme: dark)").matches);
  root.toggle("dark", !dark);
  root.toggle("light", dark);
});
addEventListener("hashchange", openHost);
document.documentElement.classList.add("live");
list();
openHost();
