// Turns the answer of /history into points, stretches of health, and events. Times are in milliseconds.

const kPointsMax = 300;
const kShortestStepMs = 1000;
const kPresentMs = 10e3;
const kSlackMs = 2000;  // Samples that are this close adjoin, and the latest may be this old.

const greatest = (values) => values.reduce((most, value) => (value == null || value <= (most ?? -1) ? most : value), null);

export class Timeline {
  #nodes;
  #start;
  #steps;

  constructor({ from, to, nodes }) {
    this.from = Date.parse(from);
    this.to = Date.parse(to);
    // Steps begin at round times, so a chart keeps its shape as it moves.
    this.step = Math.max(Math.ceil((this.to - this.from) / kPointsMax / kShortestStepMs), 1) * kShortestStepMs;
    this.#start = Math.floor(this.from / this.step) * this.step;
    this.#steps = Math.ceil((this.to - this.#start) / this.step);
    this.#nodes = new Map(nodes.map(({ node, samples, error }) => {
      const timed = samples.map((sample) => ({ ...sample, from: Date.parse(sample.time), to: Date.parse(sample.time) + 1e3 * sample.seconds }));
      return [node, { error, samples: timed, steps: this.#spread(timed) }];
    }));
    // The latest first.
    this.events = nodes.flatMap(({ node, events }) => events.map((event) => ({ ...event, node, at: Date.parse(event.time) })))
      .sort((a, b) => b.time.localeCompare(a.time));
  }

  // Each of these gives one point for each step. Its `y` is null where nothing is known.

  commitRate(name) {
    return this.#points(name, (samples) => ({ y: mean(samples, ({ commits, seconds }) => commits / seconds, ({ seconds }) => seconds) }));
  }

  walBytes(name) {
    return this.#points(name, (samples) => ({ y: greatest(samples.map((sample) => sample.wal_bytes)) }));
  }

  median(name) {
    return this.#points(name, (samples) => {
      const of = (field) => mean(samples, (sample) => sample[`${field}_seconds`], (sample) => sample.measured_commits);
      return { y: of("median"), stages: { capture: of("capture"), shipping: of("shipping"), applying: of("applying") } };
    });
  }

  p99(name) {
    return this.#points(name, (samples) => ({ y: greatest(samples.map((sample) => (sample.measured_commits ? sample.p99_seconds : null))) }));
  }

  // The worse of the node's own readings and its source's, which count only until the node began to lead.
  worstLag(name, leadsSince) {
    return this.#points(name, (samples, step, time) => ({
      y: greatest([...samples.flatMap((sample) => [sample.lag_seconds, sample.p99_seconds]), time < leadsSince ? this.#seen(name, step) : null]),
    }));
  }

  // Stretches that cover the range, each with a `state`: healthy, unhealthy, down, or unknown.
  health(name) {
    const { samples = [], error = "not asked" } = this.#nodes.get(name) ?? {};
    const stretches = [];
    const reached = () => stretches.at(-1)?.to ?? this.from;
    const extend = (state, until, seconds = (Math.min(until, this.to) - reached()) / 1e3) => {
      const from = reached(), to = Math.min(until, this.to), last = stretches.at(-1);
      if (to <= from) return;
      if (last?.state === state) Object.assign(last, { to, seconds: last.seconds + seconds });
      else stretches.push({ state, from, to, seconds });
    };
    // Before its first sample a node may not have existed, unless another one missed it.
    const firstSeen = Math.min(...[...this.#nodes.values()].map((node) =>
      node.samples.find(({ followers }) => followers.some((follower) => follower.node === name))?.to ?? Infinity));
    const born = error ? Infinity : Math.min(samples[0]?.from ?? Infinity, firstSeen);
    if (born - this.from > kSlackMs) extend("unknown", born);
    for (const sample of samples) {
      if (sample.from - reached() > kSlackMs) extend("down", sample.from);
      const share = (Math.min(sample.to, this.to) - Math.max(sample.from, this.from)) / (sample.to - sample.from);
      if (sample.unhealthy_seconds > 0) extend("unhealthy", sample.to, sample.unhealthy_seconds * share);
      else extend("healthy", sample.to);
    }
    // A node that has answered is running, so a gap that reaches the present or the future is no outage.
    const isOver = this.to < Date.now() - kPresentMs;
    if (this.to - reached() > kSlackMs) extend(isOver && born < Infinity ? "down" : "unknown", this.to);
    return stretches;
  }

  eventsAbout(name) {
    const isAbout = ({ kind, text }) => kind.startsWith("follower-") && text.includes(` ${name} is `);
    return this.events.filter((event) => event.node === name || event.kind === "promotion" || isAbout(event));
  }

  // For each step, the samples that overlap it.
  #spread(samples) {
    const steps = Array.from({ length: this.#steps }, () => []);
    for (const sample of samples) {
      const last = Math.min(Math.ceil((sample.to - this.#start) / this.step), this.#steps);
      for (let step = Math.max(Math.floor((sample.from - this.#start) / this.step), 0); step < last; ++step) steps[step].push(sample);
    }
    return steps;
  }

  #points(name, pointOf) {
    const steps = this.#nodes.get(name)?.steps;
    return Array.from({ length: this.#steps }, (_, step) => {
      const time = this.#start + (step + 0.5) * this.step;
      return { x: Math.min(Math.max(time, this.from), this.to), ...pointOf(steps?.[step] ?? [], step, time) };
    });
  }

  // An earlier source goes on counting a follower that has moved, so the least of the views is its present source's.
  #seen(name, step) {
    const views = [...this.#nodes.values()].map(({ steps }) =>
      greatest(steps[step].map(({ followers }) => followers.find(({ node }) => node === name)?.lag_seconds))).filter((lag) => lag !== null);
    return views.length ? Math.min(...views) : null;
  }
}

function mean(samples, valueOf, weightOf) {
  const counted = samples.filter((sample) => weightOf(sample) > 0);
  const sum = (termOf) => counted.reduce((total, sample) => total + termOf(sample), 0);
  return counted.length ? sum((sample) => valueOf(sample) * weightOf(sample)) / sum(weightOf) : null;
}

const kEventSeverities = {
  bad: ["problem", "follower-lost", "gap", "dropped"],
  good: ["healthy", "follower-back"],
  note: ["promotion", "step-down", "rewind", "reseed", "repair", "stop", "window"],
};

export const severityOf = ({ kind }) => Object.keys(kEventSeverities).find((severity) => kEventSeverities[severity].includes(kind)) ?? "quiet";
