// The list of hosts, and its search.
const PAGE = 25;
const MAX_REASONS = 3;

// Each of these gives `found`, which says for each host whether it matches, and `why(host)`, a list of reasons.

function byText(word, among = data.fields, has = (text) => text.toLowerCase().includes(word)) {
  const isEverywhere = among === data.fields;
  const own = (host) => !isEverywhere ? [] : [
    ...(has(data.hosts[host]) ? ["name"] : []),
    ...linesOf(host).map((line) => `${line.section === "waived" ? "waived " : ""}${line.title}: ${line.text}`).filter(has),
  ];
  const found = everyHost.map((host) => own(host).length > 0);
  const matching = among.filter((field) => {
    const hits = field.values.map((value) => (Array.isArray(value) ? value.some(has) : value !== null && has(value)));
    if (hits.includes(true)) indexes(field).forEach((index, host) => (found[host] ||= hits[index]));
    return hits.includes(true);
  });
  const why = (host) => [
    ...own(host),
    ...matching.flatMap((field) => distinct(valueOf(field, host)).filter(has).map((text) => `${field.name}: ${text}`)),
  ];
  return { found, why };
}

// A word may be a node set or FIELD=VALUE. If it finds nothing as that, it is plain text.
function byWord(word) {
  const [, name, value] = /^([^=]+)=(.+)$/.exec(word) ?? [];
  const named = data.fields.filter((field) => [name, `label.${name}`].includes(field.name.toLowerCase()));
  if (name && named.length) return byText(value, named, (text) => text.toLowerCase() === value);
  const found = /[[@,!&]/.test(word) ? inNodeSet(word) : [];
  return found.includes(true) ? { found, why: () => [`in ${word}`] } : byText(word);
}

function list(query, limit = PAGE) {
  const tests = query.toLowerCase().split(/\s+/).filter(Boolean).map(byWord);
  const hosts = everyHost.filter((host) => tests.every(({ found }) => found[host]));
  const columns = LISTED.slice(0, tests.length ? 2 : undefined).filter((name) => fields.has(name));
  const reasons = (host) => make("ul", {}, ...tests.flatMap(({ why }) => {
    const all = why(host);
    return all.length > MAX_REASONS ? [...all.slice(0, MAX_REASONS - 1), `and ${all.length - MAX_REASONS + 1} more`] : all;
  }).map((reason) => make("li", {}, reason)));
  const rows = hosts.slice(0, limit).map((host) => [
    make("a", { href: `#host=${encodeURIComponent(data.hosts[host])}` }, data.hosts[host]),
    ...(tests.length ? [reasons(host)] : []),
    [...new Set(linesOf(host).filter((line) => line.section === "finding").map((line) => line.title))].join(", "),
    ...columns.map((column) => summary(valueOf(fields.get(column), host))),
  ]);
  byId("list").replaceChildren(rows.length ? table(["host", ...(tests.length ? ["matched"] : []), "findings", ...columns], rows) : "");
  const all = counted(data.hosts.length, "host");
  byId("matches").textContent =
    (tests.length ? `${hosts.length} of ${all} with "${query.trim()}"` : all) + (hosts.length > limit ? `; the first ${limit}` : "");
  Object.assign(byId("more"), { hidden: hosts.length <= limit, onclick: () => list(query, limit * 4) });
}
