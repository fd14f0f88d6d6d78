// Each follower's lag over time. The history is the browser tab's own, and survives a reload.
import { h, update } from "./dom.js";
import { clock, duration, size } from "./format.js";

const kKeptMs = 3600e3;
const kGapMs = 5e3;  // A longer silence is drawn as a gap, not as a line.
const kStages = ["applying", "shipping"];
const kUnits = {
  seconds: { text: duration, least: 0.01, step: () => undefined },
  bytes: { text: size, least: 1024, step: (peak) => 2 ** Math.ceil(Math.log2(peak / 4)) },
};

const color = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

export class LagCharts {
  #container;
  #key;
  #followers = new Map();

  constructor(container, database) {
    this.#container = container;
    this.#key = `lag ${database}`;
    for (const [name, samples] of JSON.parse(sessionStorage.getItem(this.#key)) ?? []) this.#follower(name).samples = samples;
    addEventListener("pagehide", () => sessionStorage.setItem(
      this.#key, JSON.stringify([...this.#followers].map(([name, { samples }]) => [name, samples]))));
  }

  record(nodes, now) {
    for (const follower of this.#followers.values()) {
      follower.samples = follower.samples.filter(({ time }) => time > now - kKeptMs);
      follower.lag = undefined;
    }
    for (const { name, lag } of nodes.filter((node) => node.lag)) {
      const follower = this.#follower(name);
      follower.lag = lag;
      if (now - follower.samples.at(-1)?.time > kGapMs) follower.samples.push({ time: now - 1 });
      follower.samples.push({ time: now, ...lag });
    }
  }

  // Returns whether there was anything to draw.
  draw(from, to) {
    for (const [name, { element, title, charts, samples, lag }] of this.#followers) {
      element.hidden = !lag;
      if (!lag) continue;
      update(title, h("h3", name), h("span.quiet", `${duration(lag.seconds.total)} and ${size(lag.bytes.total)} behind`));
      const shown = samples.filter(({ time }) => time >= from - kGapMs);
      for (const [unit, chart] of Object.entries(charts)) plot(chart, unit, shown, from, to);
    }
    return [...this.#followers.values()].some(({ lag }) => lag);
  }

  #follower(name) {
    if (!this.#followers.has(name)) {
      const title = h("div.title");
      const element = this.#container.appendChild(h("div.follower", title));
      const charts = Object.fromEntries(Object.keys(kUnits).map((unit) => [unit, makeChart(element, name, unit)]));
      this.#followers.set(name, { element, title, charts, samples: [] });
    }
    return this.#followers.get(name);
  }
}

function makeChart(parent, name, unit) {
  const { text, least } = kUnits[unit];
  const canvas = Object.assign(h("canvas"), { role: "img", ariaLabel: `Lag of ${name}, in ${unit}` });
  parent.append(h(`div.plot.${unit}`, canvas));
  const ink = { color: () => color("quiet") };
  const grid = { color: () => color("line"), drawBorder: false };
  return new Chart(canvas, {
    type: "line",
    data: {
      datasets: kStages.map((stage, index) => ({
        label: stage, data: [], fill: index ? "-1" : "origin", borderWidth: 1.5, pointRadius: 0,
        borderColor: () => color(stage), backgroundColor: () => `${color(stage)}55`,
      })),
    },
    options: {
      animation: false,
      maintainAspectRatio: false,
      interaction: { mode: "index", intersect: false },
      scales: {
        x: { type: "linear", grid: { ...grid, display: false }, ticks: { ...ink, callback: clock, includeBounds: false, maxRotation: 0 } },
        y: {
          stacked: true, min: 0, suggestedMax: least, grid, ticks: { ...ink, callback: text, maxTicksLimit: 5 },
          afterFit: (axis) => { axis.width = 64; },
        },
      },
      plugins: {
        legend: { display: false },
        tooltip: { callbacks: { title: ([{ raw }]) => clock(raw.x), label: ({ dataset, raw }) => `${dataset.label}: ${text(raw.y)}` } },
      },
    },
  });
}

function plot(chart, unit, samples, from, to) {
  for (const dataset of chart.data.datasets) {
    dataset.data = samples.map((sample) => ({ x: sample.time, y: sample[unit]?.[dataset.label] ?? null }));
  }
  const { x, y } = chart.options.scales;
  const { least, step } = kUnits[unit];
  Object.assign(x, { min: from, max: to });
  x.ticks.stepSize = (to - from) / 4;
  y.ticks.stepSize = step(Math.max(least, ...samples.map((sample) => sample[unit]?.total ?? 0)));
  chart.update();
}
