// One host's view.
const OPEN_TABLES = ["inventory", "status", "hosts", "gpus", "nics", "ports", "disks"];

const pairs = (rows) => make("dl", {}, ...rows.flatMap(([name, text]) => [make("dt", {}, name), make("dd", {}, text)]));
const section = (title, open, ...parts) => make("details", { open }, make("summary", {}, title), ...parts);

function finding({ title, text, severity, advice }) {
  const words = advice.split("`").map((each, n) => (n % 2 ? make("code", {}, each) : each));
  const mark = make("b", { className: `cell ${severity}`, ariaHidden: "true" }, data.marks[severity]);
  return make("div", { className: "rule" },
    make("h3", {}, mark, ` ${title} `, make("small", {}, severity === "unread" ? "" : severity)),
    make("div", {}, make("p", {}, text), make("p", { className: "faint" }, ...words)));
}

// What all of a table's records share is said once. The rest has a row for each record.
function facts(title, own, host) {
  const known = own
    .map((field) => [field.name, valueOf(field, host)])
    .filter(([, value]) => ![null, "unknown", "not set"].includes(value));
  const several = known.filter(([, value]) => Array.isArray(value) && value.length > 1);
  const shared = known.filter((each) => !several.includes(each)).map(([name, value]) => [name, summary(value)]);
  const heads = several.map(([name]) => name.slice(name.indexOf(".") + 1));
  const records = several[0]?.[1].map((_, record) => several.map(([, value]) => (value[record] === "unknown" ? "" : value[record])));
  return known.length ? [section(title, OPEN_TABLES.includes(title), records ? table(heads, records) : "", pairs(shared))] : [];
}

function hostParts(host) {
  const [findings, waived, past] = ["finding", "waived", "past"].map((name) => linesOf(host).filter((line) => line.section === name));
  const picture = document.querySelectorAll("template.topology")[data.topologies[host]];
  return [
    ...(findings.length ? findings.map(finding) : [make("p", { className: "faint" }, "No findings.")]),
    waived.length ? section(`${waived.length} waived`, false, ...waived.map(finding)) : "",
    past.length ? section("incidents, notes and former parts", true, pairs(past.map((line) => [line.title, line.text]))) : "",
    picture?.content.cloneNode(true) ?? "",
    ...[...grouped(data.fields, (field) => field.table)].flatMap(([title, own]) => facts(title, own, host)),
  ];
}

function unknownHost(name) {
  const search = make("a", { href: `#${new URLSearchParams({ search: name })}` }, "Search for it");
  return [make("p", {}, "This report has no host of that name. It may be retired, renamed or left out. ", search, ".")];
}

function showHost(name) {
  const dialog = byId("host");
  if (!name) return dialog.close();
  const host = data.hosts.indexOf(name);
  byId("host-name").textContent = name;
  byId("host-facts").replaceChildren(...(host < 0 ? unknownHost(name) : hostParts(host)));
  if (!dialog.open) dialog.showModal();
  dialog.scrollTo(0, 0);
}
