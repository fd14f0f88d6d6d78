// The list of all databases, one page of it at a time.
import { h, prose } from "./dom.js";
import { count, counted, duration } from "./format.js";
import { databaseLink, link, overviewLink } from "./route.js";
import { matching } from "./search.js";

const kRowsOnAPage = 100;
const kHeadings = { bad: "With problems", note: "With notes", good: "Healthy" };
const kKinds = Object.keys(kHeadings);
const compare = new Intl.Collator("en", { numeric: true }).compare;
const ranked = new WeakMap();

// The databases of an answer of /overview, each with the `kind` of its worst notice: by kind, group and name.
export function rankDatabases(overview) {
  if (!ranked.has(overview)) {
    ranked.set(overview, overview.databases.map((row) => ({ ...row, kind: row.notices[0]?.kind ?? "good" })).sort((a, b) =>
      kKinds.indexOf(a.kind) - kKinds.indexOf(b.kind) || !a.group - !b.group || compare(a.group, b.group) || compare(a.name, b.name)));
  }
  return ranked.get(overview);
}

export const searchDatabases = (databases, query) =>
  matching(databases, query, ({ name, group, notices }) => [name, group, ...notices.map(({ title }) => title)].join("\n"));

export function databaseList(found, wantedPage) {
  if (!found.length) return h("p", "No database matches. ", h("a", { href: overviewLink("") }, "Show all"));
  const pages = Math.ceil(found.length / kRowsOnAPage);
  const page = Math.min(wantedPage, pages);
  const shown = found.slice((page - 1) * kRowsOnAPage, page * kRowsOnAPage);
  const turn = (to, label) => to >= 1 && to <= pages &&
    h("a.button", { href: link({ page: to > 1 && to }), "data-key": label, "data-reveals": "overview" }, label);
  return [
    [...Map.groupBy(shown, ({ kind }) => kind)].map(([kind, rows]) => section(kind, rows, found.filter((row) => row.kind === kind))),
    pages > 1 && h("nav.title", { "aria-label": "Pages" }, turn(page - 1, "Previous"), turn(page + 1, "Next"),
      h("span.quiet", `Page ${page} of ${pages}`)),
  ];
}

function section(kind, shown, all) {
  const hasGroups = all.some(({ group }) => group);
  return h("section", { "data-key": kind },
    h(`h3.${kind}`, `${kHeadings[kind]}: ${count(all.length)}`),
    [...Map.groupBy(shown, ({ group }) => group)].map(([group, rows]) => h("div", { "data-key": `group ${group}` },
      hasGroups && h("h4", group ? ["Group ", h("a", { href: overviewLink(group) }, group)] : "In no group"),
      h("ul", rows.map(databaseRow)))));
}

function databaseRow({ name, kind, role, primary, followers, lag_seconds: lag, notices }) {
  const isKnown = lag > 0 || (primary && kind !== "bad");
  return h(`li.row.${kind}`, { "data-key": name },
    h("a", { href: databaseLink(name) }, name),
    h("span", role ? `${role} here` : "no role yet"),
    h("span", primary ? `led by ${primary}` : "no primary seen"),
    h("span", followers ? counted(followers, "follower") : "no follower"),
    h("span", !isKnown ? "lag unknown" : (followers > 0 || lag > 0) && `lag ${duration(lag)}`),
    notices.map(({ kind: severity, title, text }) => h("p", h(`strong.${severity}`, `${title}. `), prose(text))));
}
