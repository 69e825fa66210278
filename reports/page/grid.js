// The grid of hosts: its colours, its legend and its layout.
const MARKS = "ABCDEFG";
// A longer node set in the legend is folded away. page.html has the same limit.
const MAX_NODESET = 60;
const cells = [...byId("grid").querySelectorAll("a")];
const byFindings = {
  cells: cells.map((cell) => [cell.className, cell.firstChild.textContent, cell.title]),
  legend: [...byId("legend").children],
};

function hostsByValue(field) {
  const labels = field.values.map((value) => summary(value) || "unknown");
  return grouped(everyHost, (host) => labels[indexes(field)[host]]);
}

function legendEntry(label, [className, mark], hosts) {
  const count = counted(hosts.length, "host");
  const names = fold(hosts.map((host) => data.hosts[host]));
  const where = names.length > MAX_NODESET
    ? make("details", {}, make("summary", {}, count), names)
    : make("small", {}, `${count}: ${names}`);
  return make("li", {}, make("b", { className }, mark), make("div", {}, ` ${label} `, where));
}

function byField(field) {
  const hosts = hostsByValue(field);
  const ranked = [...hosts].filter(([label]) => label !== "unknown").sort((a, b) => b[1].length - a[1].length);
  const entries = ranked.slice(0, MARKS.length).map(([label, own], n) => [label, [`cell tinted c${n}`, MARKS[n]], own]);
  const rest = ranked.slice(MARKS.length);
  if (rest.length) {
    const own = rest.flatMap((each) => each[1]).sort((a, b) => a - b);
    entries.push([rest.length > 1 ? `${rest.length} other values` : rest[0][0], ["cell tinted c7", "+"], own]);
  }
  if (hosts.has("unknown")) entries.push(["unknown", ["cell unknown", "?"], hosts.get("unknown")]);
  const looks = [];
  for (const [, look, own] of entries) {
    for (const host of own) looks[host] = [...look, `${data.hosts[host]}: ${summary(valueOf(field, host)) || "unknown"}`];
  }
  return { cells: looks, legend: entries.map((entry) => legendEntry(...entry)) };
}

function colour(name) {
  const field = fields.get(name);
  const look = field ? byField(field) : byFindings;
  look.cells.forEach(([className, mark, title], host) => {
    Object.assign(cells[host], { className, title }).firstChild.textContent = mark;
  });
  byId("legend").replaceChildren(...look.legend);
  byId("meaning").textContent = field ? [field.name, field.help].filter(Boolean).join(": ") : "";
}

function layOut(name) {
  const field = fields.get(name);
  const block = (hosts) => {
    const element = make("div", { className: "cells" });
    for (const host of hosts) element.append(cells[host]);
    return element;
  };
  const order = new Intl.Collator("en", { numeric: true }).compare;
  const isUnset = ([label]) => ["not set", "none"].includes(label);
  const rows = field ? [...hostsByValue(field)].sort((a, b) => isUnset(a) - isUnset(b) || order(a[0], b[0])) : [];
  byId("grid").classList.toggle("rows", Boolean(field));
  byId("grid").replaceChildren(
    ...(field ? rows.map(([label, hosts]) => make("div", {}, make("h3", {}, label), block(hosts))) : [block(everyHost)]),
  );
}

function fillMenus() {
  const option = (field) => make("option", {}, field.name);
  const varies = (field) => new Set(field.values.map(summary).filter((text) => text && text !== "unknown")).size > 1;
  const isUseful = (field) => field.table === "inventory" || LISTED.includes(field.name) || varies(field);
  const candidates = data.fields.filter((field) => !field.identifies);
  const offered = candidates.filter(isUseful);
  for (const [label, own] of grouped(offered, (field) => field.table)) {
    byId("colour-by").append(make("optgroup", { label }, ...own.map(option)));
  }
  const rest = `${candidates.length - offered.length} more are the same on all hosts that have them`;
  if (candidates.length > offered.length) byId("colour-by").append(make("option", { disabled: true }, rest));
  byId("group-by").append(...data.fields.filter((field) => field.table === "inventory").map(option));
  byId("group-by").parentElement.hidden = byId("group-by").length < 2;
}
