// Asks this node for the cluster's status every second, and says so when it gets none.
import { findNodes } from "./cluster.js";
import { h, update } from "./dom.js";
import { clock, duration } from "./format.js";
import { LagCharts } from "./lag.js";
import * as panels from "./panels.js";

const kPollMs = 1000;
const kStaleMs = 3500;  // A silent peer makes an answer take a second.
const kGiveUpMs = 10000;

const byId = (id) => document.getElementById(id);
let database = new URLSearchParams(location.search).get("database") ?? "";
let charts, answeredAt, askedAt, failure;

function show(cluster) {
  const [self] = cluster.peers;
  const nodes = findNodes(cluster.peers);
  database = self.database.name;
  document.querySelector("main").hidden = false;
  for (const [id, render] of Object.entries(panels)) update(byId(id), render(nodes));
  document.title = `${document.querySelector(".notice.bad") ? "⚠ " : ""}${database} on ${self.node} · redoubt`;
  update(byId("database"), cluster.databases.map(({ name, healthy }) =>
    new Option(healthy ? name : `${name} (unhealthy)`, name, name === database)));
  update(byId("freshness"), h("span.good", "● "), `Live from ${self.node}, ${clock(answeredAt)}`);
  charts ??= new LagCharts(byId("charts"), database);
  charts.record(nodes, answeredAt);
  drawCharts();
}

function drawCharts() {
  byId("no-followers").hidden = charts.draw(answeredAt - 1000 * byId("span").value, answeredAt);
}

function showStaleness() {
  const stale = Boolean(failure) || Date.now() - askedAt > kStaleMs;
  document.body.classList.toggle("stale", stale);
  byId("stale").hidden = !stale;
  if (!stale) return;
  const age = answeredAt ? `This page is stale: its data is ${duration((Date.now() - answeredAt) / 1000)} old. ` : "";
  update(byId("stale"), `${age}${failure || "The node does not answer"}. Still trying; any other node shows the same cluster.`);
  update(byId("freshness"), h("span.bad", "● "), "Not live");
}

async function ask() {
  let response, body;
  try {
    response = await fetch(`cluster?${new URLSearchParams({ database })}`, { signal: AbortSignal.timeout(kGiveUpMs) });
    body = await response.text();
  } catch {
    throw new Error("The node does not answer");
  }
  if (!response.ok) throw new Error(`The node says: ${body.trim()}`);
  return JSON.parse(body);
}

async function poll() {
  const start = askedAt = Date.now();
  try {
    const cluster = await ask();
    answeredAt = Date.now();
    show(cluster);
    failure = "";
  } catch (error) {
    failure = error.message;
  }
  askedAt = undefined;
  showStaleness();
  setTimeout(poll, start + kPollMs - Date.now());
}

byId("database").onchange = ({ target }) => { location.search = new URLSearchParams({ database: target.value }); };
byId("span").onchange = drawCharts;
setInterval(showStaleness, kPollMs / 2);
poll();
