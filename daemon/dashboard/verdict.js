// The headline of each view, as `notices`, and the tab's `title`, which says the same in short.
import { h, notice } from "./dom.js";
import { count, counted } from "./format.js";
import { databaseLink, overviewLink } from "./route.js";
import { similarNames } from "./search.js";

const kNamesShown = 5;

const ofKind = (databases, wanted) => databases.filter(({ kind }) => kind === wanted);
const have = (amount, noun) => (amount === 1 ? `has a ${noun}` : `have ${noun}s`);
const toOverview = () => h("a", { href: overviewLink("") }, "See all databases");

function nameLinks(names) {
  const more = names.length - kNamesShown;
  return [
    names.slice(0, kNamesShown).map((name, index) => [index > 0 && ", ", h("a", { href: databaseLink(name) }, name)]),
    more > 0 && ` and ${count(more)} more`,
  ];
}

// A node that is down gives thousands of databases the same notice, so they are counted by title.
function causes(databases) {
  return [...Map.groupBy(databases, ({ notices }) => notices[0].title)].sort(([, a], [, b]) => b.length - a.length)
    .slice(0, kNamesShown).map(([title, rows]) => h("span.line", `${title}: `, nameLinks(rows.map(({ name }) => name))));
}

export function overviewVerdict(node, databases) {
  const summaries = [["bad", "problem"], ["note", "note"]].flatMap(([kind, noun]) => {
    const rows = ofKind(databases, kind);
    return rows.length ? { kind, rows, title: `${count(rows.length)} of ${count(databases.length)} databases ${have(rows.length, noun)}` } : [];
  });
  const [worst] = summaries;
  if (worst) {
    return {
      title: `${worst.kind === "bad" ? "⚠ " : ""}${worst.title} on ${node}`,
      notices: summaries.map((summary) => notice(summary, causes(summary.rows))),
    };
  }
  return {
    title: `${counted(databases.length, "database")} on ${node}`,
    notices: notice(databases.length
      ? { kind: "good", title: "All is well", text: `All ${count(databases.length)} databases of ${node} are healthy on every node.` }
      : { kind: "note", title: `${node} serves no database`, text: "Add one to its configuration." }),
  };
}

// `areOthersKnown` is false until their other nodes have been heard.
export function databaseVerdict({ peers: [self], notices }, databases, areOthersKnown) {
  const { name } = self.database;
  const others = databases.filter((other) => other.name !== name);
  const broken = ofKind(others, "bad"), noted = ofKind(others, "note");
  const isAllSaid = !others.length || (areOthersKnown && !broken.length && !noted.length);
  const summary = (rows, noun) => `${counted(rows.length, "other database")} ${have(rows.length, noun)}`;
  const elsewhere = (kind, rows, noun) => rows.length > 0 &&
    notice({ kind, title: summary(rows, noun) }, nameLinks(rows.map((row) => row.name)), ". ", toOverview());
  const isBroken = notices.some(({ kind }) => kind === "bad");
  return {
    title: `${isBroken || broken.length ? "⚠ " : ""}${name} on ${self.node}${
      notices[0].kind !== "good" ? `: ${notices[0].title}` : broken.length ? `: ${summary(broken, "problem")}` : ""}`,
    notices: [
      notices.map((each) => notice(each.kind === "good" && !isAllSaid ? { ...each, title: `${name} is well` } : each)),
      elsewhere("bad", broken, "problem"),
      elsewhere("note", noted, "note"),
    ],
  };
}

export function missingVerdict(name, node, databases) {
  const similar = similarNames(databases.map((each) => each.name), name).slice(0, kNamesShown);
  const isBroken = ofKind(databases, "bad").length > 0;
  return {
    title: `${isBroken ? "⚠ " : ""}No database named ${name}`,
    notices: [
      notice({ kind: "note", title: `${node ?? "This node"} has no database named “${name}”` },
        similar.length > 0 && ["Did you mean ", nameLinks(similar), "? "], toOverview()),
      isBroken && overviewVerdict(node, databases).notices,
    ],
  };
}
