// A lag chart for each node, with the present in words above it, and the charts of load.
import { recentLag } from "./cluster.js";
import { h, update } from "./dom.js";
import { counted, duration, size } from "./format.js";
import { TimeChart, kLagScale, kRateScale, kSizeScale } from "./time_chart.js";

const kStages = ["capture", "shipping", "applying"];
const kNodeColors = ["blue", "orange", "teal", "purple", "pink", "grey"];

const legend = (lines) => h("span.title.last", lines.map(({ label, color }) => h(`span.key.${color}`, label)));

class Figure {
  constructor(parent, scale) {
    this.caption = h("figcaption");
    this.element = parent.appendChild(h("figure", this.caption));
    this.chart = new TimeChart(this.element, scale);
  }
}

export class Charts {
  #lagArea;
  #lags = new Map();
  #rate;
  #wal;
  #drawn;

  constructor(lagArea, loadArea) {
    this.#lagArea = lagArea;
    this.#rate = new Figure(loadArea, kRateScale);
    this.#wal = new Figure(loadArea, kSizeScale);
  }

  // The words change every second; the lines only with the timeline, or with the `look` of the page.
  show(nodes, timeline, look) {
    const names = JSON.stringify(nodes.map(({ name, role }) => [name, role]));
    const isNew = timeline !== this.#drawn?.timeline || names !== this.#drawn.names || look !== this.#drawn.look;
    if (names !== this.#drawn?.names) this.#makeLagFigures(nodes);
    this.#drawn = { timeline, names, look };
    for (const node of nodes) update(this.#lags.get(node.name).caption, lagCaption(node));
    if (!isNew) return;
    for (const node of nodes) drawLag(this.#lags.get(node.name).chart, node, timeline);
    const drawLoad = ({ caption, chart }, label, pointsOf) => {
      const lines = nodes.map(({ name }, index) => ({ label: name, color: kNodeColors[index % kNodeColors.length], points: pointsOf(name) }));
      update(caption, h("div.title", h("h3", label), legend(lines)));
      chart.draw({ label, timeline, lines, events: timeline.events });
    };
    drawLoad(this.#rate, "Commits a second", (name) => timeline.commitRate(name));
    drawLoad(this.#wal, "Size of the -wal file", (name) => timeline.walBytes(name));
  }

  #makeLagFigures(nodes) {
    for (const { chart } of this.#lags.values()) chart.destroy();
    this.#lagArea.replaceChildren();
    const followersFirst = nodes.toSorted((a, b) => (a.role === "primary") - (b.role === "primary"));
    this.#lags = new Map(followersFirst.map(({ name }) => [name, new Figure(this.#lagArea, kLagScale)]));
  }
}

const kLagLines = [{ label: "median", color: "blue" }, { label: "p99", color: "teal" }, { label: "worst", color: "orange", fill: true }];
const lagLabel = ({ name, role }) => `${role === "primary" ? "Capture lag" : "Lag"} of ${name}`;

function drawLag(chart, node, timeline) {
  const { name, role, status } = node;
  const promotion = status?.events.findLast(({ kind }) => kind === "promotion") ??
    timeline.events.find((event) => event.kind === "promotion" && event.node === name);
  const leadsSince = role !== "primary" ? Infinity : promotion ? Date.parse(promotion.time) : -Infinity;
  const points = { median: timeline.median(name), p99: timeline.p99(name), worst: timeline.worstLag(name, leadsSince) };
  chart.draw({
    label: lagLabel(node), timeline,
    lines: kLagLines.map((line) => ({ ...line, points: points[line.label] })),
    events: timeline.eventsAbout(name),
    outages: timeline.health(name).filter(({ state }) => state === "down"),
  });
}

function lagCaption(node) {
  const { role, status, lag } = node;
  const whole = recentLag(node, role === "primary" ? "capture" : "total");
  const stages = (textOf) => kStages.map((stage, index) => [index > 0 && ", ", h("span.unbroken", `${stage} ${textOf(stage)}`)]);
  const quantiles = (stage) => {
    const part = recentLag(node, stage);
    return part ? `${duration(part.median_seconds)} / ${duration(part.p99_seconds)}` : "unknown";
  };
  return [
    h("div.title", h("h3", lagLabel(node)), legend(kLagLines)),
    h("p", !status ? "It does not answer, so its commits are not measured." : !whole ? "No commit in the last minute." : [
      "Last minute: median ", h("strong", duration(whole.median_seconds)), ", p99 ", h("strong", duration(whole.p99_seconds)),
      `, of ${counted(whole.recent_commits, "commit")}.`,
    ]),
    role === "primary" ? h("p.quiet", "From the application's commit to the log.") : whole && h("p.quiet", "Median / p99: ", stages(quantiles), "."),
    lag?.seconds >= 1 && h("p.note", `Now ${duration(lag.seconds)} and ${size(lag.bytes)} behind: `, stages((stage) => duration(lag[stage])), "."),
  ];
}
