// Lines over time, with events marked. Dragging across a chart selects a range.
import { h } from "./dom.js";
import { calendar, duration, moment, rounded, size } from "./format.js";
import { go, rangeLink } from "./route.js";
import { severityOf } from "./timeline.js";

const kAxisWidth = 64;
const kLeastDragPixels = 6;
const kEventsInATooltip = 4;
const kLagTicks = [1e-4, 1e-3, 0.01, 0.1, 1, 10, 60, 600, 3600, 6 * 3600, 86400, 7 * 86400];
const kTimeSteps = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400, 172800, 604800];

function evenTicks(peak, steps) {
  const step = steps.find((each) => 4 * each >= peak) ?? peak / 4;
  return Array.from({ length: Math.max(Math.ceil(peak / step), 1) + 1 }, (_, index) => index * step);
}

// A logarithmic scale shows milliseconds and minutes at once. It has no 0, so the least values lie on its floor.
export const kLagScale = {
  type: "logarithmic", text: duration, floor: kLagTicks[0],
  label: (value) => (value === kLagTicks[0] ? `≤${duration(value)}` : duration(value)),
  ticks: (peak) => kLagTicks.filter((_, index) => index < 4 || kLagTicks[index - 1] < peak),
};
export const kRateScale = {
  type: "linear", text: (value) => `${rounded(value)}/s`,
  ticks: (peak) => evenTicks(peak, [1, 10, 100, 1e3, 1e4, 1e5].flatMap((power) => [power, 2 * power, 5 * power])),
};
export const kSizeScale = {
  type: "linear", text: size, ticks: (peak) => evenTicks(peak, Array.from({ length: 32 }, (_, power) => 1024 * 2 ** power)),
};

const color = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

// Ticks at round times by the reader's clock, but none whose label would stick out on the right.
function timeTicks({ min, max, chart }) {
  const room = Math.max((chart.width - kAxisWidth) / 90, 2);
  const step = 1e3 * (kTimeSteps.find((seconds) => 1e3 * seconds * room >= max - min) ?? 60 * 86400);
  const east = -60e3 * new Date(max).getTimezoneOffset();
  const last = max - (max - min) / room / 3;
  const ticks = [];
  for (let value = Math.ceil((min + east) / step) * step - east; value <= last; value += step) {
    const text = calendar(value);
    const isDay = step >= 86400e3 || (step >= 3600e3 && text.endsWith("00:00:00"));
    ticks.push({ value, text: isDay ? text.slice(5, 10) : text.slice(11, step < 60e3 ? 19 : 16) });
  }
  return ticks;
}

export class TimeChart {
  #chart;
  #scale;
  #events = [];
  #outages = [];
  #drag;

  constructor(parent, scale) {
    this.#scale = scale;
    const canvas = h("canvas", { role: "img" });
    parent.append(h("div.plot", canvas));
    const ticks = { color: () => color("quiet"), autoSkip: false, maxRotation: 0 };
    this.#chart = new Chart(canvas, {
      type: "line",
      plugins: [{ id: "marks", beforeDatasetsDraw: (chart) => this.#mark(chart) }],
      options: {
        animation: false,
        maintainAspectRatio: false,
        layout: { autoPadding: false, padding: { top: 8 } },
        interaction: { mode: "index", intersect: false },
        scales: {
          x: {
            type: "linear", grid: { display: false, drawBorder: false },
            ticks: { ...ticks, callback: (_, index, all) => all[index].text },
            afterBuildTicks: (axis) => { axis.ticks = timeTicks(axis); },
            afterFit: (axis) => { axis.paddingRight = 0; },
          },
          y: {
            type: scale.type, grid: { color: () => color("line"), drawBorder: false },
            ticks: { ...ticks, callback: scale.label ?? scale.text },
            afterBuildTicks: (axis) => { axis.ticks = scale.ticks(axis.max).map((value) => ({ value })); },
            afterFit: (axis) => { axis.width = kAxisWidth; },
          },
        },
        plugins: {
          legend: { display: false },
          tooltip: {
            filter: ({ raw }) => raw.y !== null,
            callbacks: {
              title: ([item]) => item && moment(item.raw.x),
              label: ({ dataset, raw }) => `${dataset.label}: ${scale.text(raw.value)}`,
              footer: (items) => this.#remarks(items),
            },
          },
        },
      },
    });
    this.#watchDrags(canvas);
  }

  // Each of `lines` has a `label`, a `color`, `points` and perhaps a `fill`. The first is drawn on top.
  draw({ label, timeline: { from, to }, lines, events, outages = [] }) {
    const { floor = 0, ticks, text } = this.#scale;
    const peak = Math.max(0, ...lines.flatMap(({ points }) => points.map(({ y }) => y ?? 0)));
    const isAlone = ({ dataset: { data }, dataIndex: at }) => data[at - 1]?.y == null && data[at + 1]?.y == null;
    const { datasets } = this.#chart.data;
    datasets.length = lines.length;
    lines.forEach((line, index) => Object.assign(datasets[index] ??= {}, {
      label: line.label,
      data: line.points.map((point) => ({ ...point, value: point.y, y: point.y === null ? null : Math.max(point.y, floor) })),
      fill: line.fill ? "start" : false, borderWidth: line.fill ? 1 : 1.5, borderJoinStyle: "round", clip: 4,
      pointRadius: (context) => (isAlone(context) ? 1.5 : 0),
      borderColor: color(line.color), backgroundColor: `${color(line.color)}${line.fill ? "38" : ""}`,
    }));
    const { x, y } = this.#chart.options.scales;
    Object.assign(x, { min: from, max: to });
    Object.assign(y, { min: floor, max: Math.max(ticks(peak).at(-1), peak) });
    this.#events = events;
    this.#outages = outages;
    const hasPoints = lines.some(({ points }) => points.some((point) => point.y !== null));
    this.#chart.canvas.ariaLabel = `${label}: ${hasPoints ? `at most ${text(peak)}` : "nothing is known"}`;
    this.#chart.update();
  }

  destroy() {
    this.#chart.destroy();
  }

  #mark({ ctx: pen, chartArea: { top, height }, scales: { x } }) {
    const shade = (from, to, name) => {
      pen.fillStyle = `${color(name)}26`;
      pen.fillRect(x.getPixelForValue(from), top, x.getPixelForValue(to) - x.getPixelForValue(from), height);
    };
    pen.save();
    for (const { from, to } of this.#outages) shade(from, to, "bad");
    if (this.#drag) shade(this.#drag.from, this.#drag.to, "accent");
    // The gravest are drawn last, over any others at the same place.
    for (const severity of ["quiet", "good", "note", "bad"]) {
      pen.fillStyle = pen.strokeStyle = color(severity);
      pen.setLineDash([2, 3]);
      for (const event of this.#events.filter((each) => severityOf(each) === severity)) {
        const at = Math.round(x.getPixelForValue(event.at)) + 0.5;
        pen.fill(new Path2D(`M${at} ${top} l-4 -7 h8 z`));
        if (severity !== "quiet") pen.stroke(new Path2D(`M${at} ${top} v${height}`));
      }
    }
    pen.restore();
  }

  #remarks(items) {
    if (!items.length) return [];
    const { x } = this.#chart.scales;
    const { stages = {} } = items.find(({ raw }) => raw.stages)?.raw ?? {};
    const near = this.#events.filter(({ at }) => Math.abs(x.getPixelForValue(at) - items[0].element.x) < 6);
    return [
      ...Object.entries(stages).filter(([, seconds]) => seconds > 0).map(([stage, seconds]) => `mean ${stage}: ${duration(seconds)}`),
      ...near.slice(0, kEventsInATooltip).reverse().map(({ node, kind }) => `▼ ${node}: ${kind}`),
    ];
  }

  #watchDrags(canvas) {
    const timeAt = ({ offsetX }) => {
      const { x } = this.#chart.scales;
      return Math.min(Math.max(x.getValueForPixel(offsetX), x.min), x.max);
    };
    canvas.onpointerdown = (event) => {
      if (event.button !== 0) return;
      canvas.setPointerCapture(event.pointerId);
      this.#drag = { pixel: event.offsetX, from: timeAt(event), to: timeAt(event) };
    };
    canvas.onpointermove = (event) => {
      if (!this.#drag) return;
      this.#drag.to = timeAt(event);
      this.#chart.draw();
    };
    canvas.onpointerup = canvas.onpointercancel = (event) => {
      if (!this.#drag) return;
      const { pixel, from, to } = this.#drag;
      this.#drag = undefined;
      this.#chart.draw();
      const isMeant = event.type === "pointerup" && Math.abs(event.offsetX - pixel) >= kLeastDragPixels && from !== to;
      if (isMeant) go(rangeLink(Math.min(from, to), Math.max(from, to)));
    };
  }
}
