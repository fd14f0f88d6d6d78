// What the page says of the chosen time, other than in charts: its range, the nodes' health, and events.
import { h, notice, prose } from "./dom.js";
import { count, duration, moment } from "./format.js";
import { rangeLink, spanLink } from "./route.js";
import { severityOf } from "./timeline.js";

const kSpans = { "2m": "2 min", "15m": "15 min", "1h": "1 h", "6h": "6 h", "24h": "24 h", "7d": "7 d" };
const kStates = { healthy: "healthy", unhealthy: "unhealthy", down: "not running", unknown: "unknown" };
const kEventsShown = 200;
const kMarginMs = 60e3;
const kWorthTellingSeconds = 2;

const around = (from, to) => ({ href: rangeLink(from - kMarginMs, to + kMarginMs), "data-reveals": "history" });

export function range({ span, fixed, mistake }, timeline, failure) {
  const { from, to } = fixed ?? timeline ?? {};
  const half = (to - from) / 2;
  const button = (label, href, isCurrent) => h("a.button", { href, "data-key": label, "aria-current": isCurrent && "true" }, label);
  return [
    h("div.title", h("h2", "History"),
      h("nav.title.last", { "aria-label": "Time shown" },
        Object.entries(kSpans).map(([each, label]) => button(label, spanLink(each), !fixed && each === span)))),
    h("div.title",
      h("p.quiet", from === undefined ? "Loading…" : [h("time", moment(from)), " to ", h("time", moment(to)), fixed ? ", fixed" : ", moving"]),
      h("nav.title.last", { "aria-label": "Fixed range" },
        fixed && [
          button("Earlier", rangeLink(from - half, to - half)), button("Later", rangeLink(from + half, to + half)),
          button("Zoom in", rangeLink(from + half / 2, to - half / 2)), button("Zoom out", rangeLink(from - half, to + half)),
        ],
        h("a.button", { "data-key": "freeze", href: fixed || !timeline ? spanLink(span) : rangeLink(from, to) }, fixed ? "Go live" : "Freeze"))),
    mistake && h("p.note", prose(mistake), " It is ignored."),
    failure && h("p.bad", `The history cannot be fetched. ${failure}.`),
  ];
}

// Such as "not running for 8 s and unhealthy for 2 s".
function troubles(stretches, leastSeconds) {
  return ["down", "unhealthy"].flatMap((state) => {
    const total = stretches.filter((each) => each.state === state).reduce((sum, { seconds }) => sum + seconds, 0);
    return total > leastSeconds ? `${kStates[state]} for ${duration(total)}` : [];
  }).join(" and ");
}

export function health(nodes, timeline) {
  const percent = (ms) => `${(100 * ms / (timeline.to - timeline.from)).toFixed(2)}%`;
  return [
    h("div.title", h("h3", "Health"), h("span.title.last", Object.entries(kStates).map(([state, label]) => h(`span.key.${state}`, label)))),
    nodes.map(({ name, status }) => {
      const stretches = timeline.health(name);
      const isHealthy = ({ state }) => state === "healthy";
      const summary = troubles(stretches, 0) ||
        (!stretches.some(isHealthy) ? (status ? "nothing is recorded" : "unknown, since it does not answer")
          : stretches.every(isHealthy) ? "healthy throughout" : "healthy as far as is recorded");
      return h("div", { "data-key": name, "data-health-of": name },
        h("p", h("strong", name), " ", h("span.quiet", summary)),
        h("div.strip", stretches.map(({ state, from, to }) => h(`span.${state}`, {
          style: `left: ${percent(from - timeline.from)}; width: ${percent(to - from)}`,
          title: `${kStates[state]} from ${moment(from)} to ${moment(to)}`,
        }))));
    }),
  ];
}

// An outage that is over has no notice, but should be seen without scrolling.
export function earlier(nodes, timeline, isFixed) {
  const lines = nodes.flatMap(({ name, healthy }) => {
    const stretches = timeline.health(name).filter(({ state }) => state === "down" || state === "unhealthy");
    const text = (healthy || isFixed) && troubles(stretches, kWorthTellingSeconds);
    if (!text) return [];
    return h("span.line", `${name} was ${text}, until `, h("time", moment(stretches.at(-1).to)), ". ",
      !isFixed && h("a", around(stretches[0].from, stretches.at(-1).to), "Show"));
  });
  const title = isFixed ? "In the chosen range" : `In the last ${duration((timeline.to - timeline.from) / 1e3)}`;
  return lines.length > 0 && notice({ kind: "past", title }, lines);
}

export function events({ events: all }) {
  const more = all.length - kEventsShown;
  return [
    h("div.title", h("h2", "Events"), h("span.quiet", "in the time shown; ▼ marks them on the charts")),
    !all.length ? h("p.quiet", "None.") : h("ul.scroll", all.slice(0, kEventsShown).map((event) =>
      h("li", { "data-key": `${event.time} ${event.node} ${event.kind}` },
        h("time.quiet", moment(event.at)), h("strong", event.node), h("span", h(`span.badge.${severityOf(event)}`, event.kind)),
        h("p", prose(event.text)),
        h("a", { ...around(event.at, event.at), "aria-label": `Show the minutes around this ${event.kind} of ${event.node}` }, "Show")))),
    more > 0 && h("p.quiet", `${count(more)} earlier ones are left out. Choose a narrower range to see them.`),
  ];
}
