// Asks the node one question again and again, and knows how old the answer is.

const kLateMs = 3500;  // A silent peer makes an answer take up to three seconds.
const kGiveUpMs = 15000;

export class Feed {
  answer;
  answeredAt;
  failure = "";
  isMissing = false;  // The node has no such database.
  #onChange;
  #path;
  #everyMs;
  #askedAt;
  #timer;
  #stop = new AbortController();

  constructor(onChange) {
    this.#onChange = onChange;
  }

  get isStale() {
    return Boolean(this.failure) || Date.now() - this.#askedAt > kLateMs;
  }

  // Without a path, it rests.
  follow(path, everyMs) {
    this.#everyMs = everyMs;
    if (path === this.#path) return;
    this.#path = path;
    this.#stop.abort();
    this.#stop = new AbortController();
    clearTimeout(this.#timer);
    this.answer = this.answeredAt = this.#askedAt = undefined;
    this.failure = "";
    this.isMissing = false;
    if (path) this.#poll(this.#stop.signal);
  }

  async #poll(stopped) {
    const start = this.#askedAt = Date.now();
    const outcome = await ask(this.#path, AbortSignal.any([stopped, AbortSignal.timeout(kGiveUpMs)]));
    if (stopped.aborted) return;
    Object.assign(this, { failure: "", isMissing: false }, outcome);
    this.#askedAt = undefined;
    // A node that is slow to answer gets a rest, so that an open page is never much of its load.
    const took = Date.now() - start;
    this.#timer = setTimeout(() => this.#poll(stopped), Math.max(this.#everyMs - took, Math.min(2 * took, this.#everyMs)));
    this.#onChange();
  }
}

async function ask(path, signal) {
  try {
    const response = await fetch(path, { signal });
    if (response.ok) return { answer: await response.json(), answeredAt: Date.now() };
    return { failure: `The node says: ${(await response.text()).trim()}`, isMissing: response.status === 404 };
  } catch {
    return { failure: "The node does not answer" };
  }
}
