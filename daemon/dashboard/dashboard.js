// Chooses the view that the address asks for, keeps it fed, and says so when the node gives no answer.
import { Charts } from "./charts.js";
import { findNodes } from "./cluster.js";
import { byId, h, notice, update } from "./dom.js";
import { Feed } from "./feed.js";
import { count, duration, moment } from "./format.js";
import { databaseList, rankDatabases, searchDatabases } from "./overview.js";
import * as panels from "./panels.js";
import * as past from "./past.js";
import { Picker } from "./picker.js";
import { go, overviewLink, route, watchRoute } from "./route.js";
import { Timeline } from "./timeline.js";
import { databaseVerdict, missingVerdict, overviewVerdict } from "./verdict.js";

const kClusterEveryMs = 1000, kOverviewEveryMs = 2000, kOverviewAsideEveryMs = 4000;

const overview = new Feed(show), cluster = new Feed(show), history = new Feed(show);
const picker = new Picker(byId("database"), byId("choices"));
const darkness = matchMedia("(prefers-color-scheme: dark)");
const timelines = new WeakMap();
let charts, shownDatabase, wasStale;

function historyPath(database, { span, fixed }) {
  const range = fixed ? { since: new Date(fixed.from).toISOString(), until: new Date(fixed.to).toISOString() } : { since: `${span} ago` };
  return `history?${new URLSearchParams({ database, ...range })}`;
}

// A long span changes slowly, and so does one that is over.
function historyEveryMs({ span, fixed }) {
  return (fixed ? fixed.to < Date.now() - 10e3 : /[hd]/.test(span)) ? 10e3 : 2e3;
}

// Each has a `name` and a `kind`. Until the overview has come, the node's own word on them must do.
function knownDatabases() {
  if (overview.answer) return rankDatabases(overview.answer);
  return cluster.answer?.databases.map(({ name, healthy }) => ({ name, kind: healthy ? "good" : "bad" })) ?? [];
}

function show() {
  const wanted = route();
  const served = overview.answer?.databases;
  const database = wanted.database || (served?.length === 1 ? served[0].name : "");
  overview.follow("overview", database ? kOverviewAsideEveryMs : kOverviewEveryMs);
  cluster.follow(database && `cluster?${new URLSearchParams({ database })}`, kClusterEveryMs);
  history.follow(database && !cluster.isMissing && historyPath(database, wanted), historyEveryMs(wanted));

  const databases = knownDatabases();
  const node = cluster.answer?.peers[0].node ?? overview.answer?.node;
  byId("picker").hidden = byId("all").hidden = databases.length < 2;
  byId("all").href = overviewLink("");
  picker.show(databases, cluster.isMissing ? "" : database);
  byId("overview").hidden = Boolean(database) || !overview.answer;
  byId("detail").hidden = !cluster.answer || cluster.isMissing;

  let verdict = { title: database || "Connecting" };
  if (cluster.isMissing) {
    verdict = missingVerdict(database, node, overview.answer ? databases : []);
  } else if (cluster.answer) {
    verdict = databaseVerdict(cluster.answer, databases, Boolean(overview.answer) && !overview.isStale);
  } else if (!database && overview.answer) {
    verdict = overviewVerdict(node, databases);
  }
  wasStale = showFreshness(node);
  update(byId("verdict"), wasStale ? notice({ kind: "note", title: "The present state is unknown" }) : verdict.notices);
  document.title = `${wasStale ? `⚠ No answer from ${node ?? location.host}` : verdict.title} · redoubt`;
  if (!byId("detail").hidden) showDatabase(findNodes(cluster.answer.peers), wanted);
  if (!byId("overview").hidden) showOverview(databases, wanted);

  // The link that had the focus has gone with its view.
  if (shownDatabase !== undefined && shownDatabase !== wanted.database && document.activeElement !== byId("database")) {
    document.querySelector("main").focus({ preventScroll: true });
    scrollTo(0, 0);
  }
  shownDatabase = wanted.database;
}

function showOverview(databases, { q, page }) {
  const found = searchDatabases(databases, q);
  if (byId("search").value !== q) byId("search").value = q;
  update(byId("found"), q ? `${count(found.length)} of ${count(databases.length)}` : count(databases.length));
  update(byId("rows"), databaseList(found, page));
}

function showDatabase(nodes, wanted) {
  for (const [id, render] of Object.entries(panels)) update(byId(id), render(nodes));
  const { answer } = history;
  if (answer && !timelines.has(answer)) timelines.set(answer, new Timeline(answer));
  const timeline = timelines.get(answer);
  update(byId("range"), past.range(wanted, timeline, history.failure));
  // What was drawn keeps its place until the next range has come, so that the page does not jump.
  byId("detail").classList.toggle("waiting", !timeline);
  if (!timeline) return;
  const daemons = nodes.filter(({ role }) => role !== "consumer");
  update(byId("earlier"), past.earlier(daemons, timeline, Boolean(wanted.fixed)));
  update(byId("health"), past.health(daemons, timeline));
  update(byId("events"), past.events(timeline));
  charts ??= new Charts(byId("lag"), byId("load"));
  charts.show(daemons, timeline, darkness.matches);
}

const mainFeed = () => (byId("overview").hidden && (route().database || overview.answer) && !cluster.isMissing ? cluster : overview);

// Returns whether the page is stale.
function showFreshness(node) {
  const { isStale, answeredAt, failure } = mainFeed();
  document.body.classList.toggle("stale", isStale);
  byId("stale").hidden = !isStale;
  if (isStale) {
    const age = answeredAt ? `This page is stale: its data is ${duration((Date.now() - answeredAt) / 1000)} old. ` : "";
    update(byId("stale"), `${age}${failure || "The node does not answer"}. Still trying; any other node shows the same cluster.`);
    update(byId("freshness"), h("span.bad", "● "), "Not live");
  } else if (answeredAt) {
    update(byId("freshness"), h("span.good", "● "), `Live from ${node}, `, h("time", moment(answeredAt)));
  }
  return isStale;
}

// One search is one step back, however many keys it took.
byId("search").oninput = ({ target }) => go(overviewLink(target.value), { replace: Boolean(route().q) });
darkness.onchange = show;
setInterval(() => (wasStale || mainFeed().isStale) && show(), kClusterEveryMs / 2);
watchRoute(show);
