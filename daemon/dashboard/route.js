// What the page shows is all in its address, so every view is a link.

export const kDefaultSpan = "15m";
const kUnitMs = { s: 1e3, m: 60e3, h: 3600e3, d: 86400e3 };
const kLongestMs = 366 * kUnitMs.d;

let onChange;

// `fixed` is a range in milliseconds, if the address has one. `mistake` says what in it was ignored.
export function route() {
  const { database = "", q = "", page, span = kDefaultSpan, from, to } = Object.fromEntries(new URLSearchParams(location.search));
  const [, amount, unit] = span.match(/^(\d+)([smhd])$/) ?? [];
  const isLength = (ms) => ms > 0 && ms <= kLongestMs;
  const isSpan = isLength(amount * kUnitMs[unit]);
  const range = { from: parseTime(from), to: parseTime(to) };
  const isRange = isLength(range.to - range.from);
  return {
    database, q,
    page: Math.max(parseInt(page, 10) || 1, 1),
    span: isSpan ? span : kDefaultSpan,
    fixed: isRange ? range : undefined,
    mistake: (from || to) && !isRange ? "The link's `from` and `to` are not a range of times such as `2026-03-01T14:05:00Z`."
      : !isSpan && "The link's `span` is not a length such as `90s`, `15m`, `6h` or `7d`.",
  };
}

// A + that was typed into an address arrives as a space.
const parseTime = (text) => Date.parse(text?.replace(/(:[\d.]+) +(\d\d:\d\d)$/, "$1+$2"));

// The present address with some parameters changed. Empty ones are left out.
export function link(changes) {
  const all = Object.entries({ ...Object.fromEntries(new URLSearchParams(location.search)), ...changes });
  return `?${new URLSearchParams(all.filter(([, value]) => value))}`.replaceAll("%3A", ":");
}

export const databaseLink = (database) => link({ database, q: "", page: "" });
export const overviewLink = (q) => link({ database: "", q, page: "" });
export const spanLink = (span) => link({ span, from: "", to: "" });

export function rangeLink(from, to) {
  const text = (seconds) => new Date(seconds * 1e3).toISOString().replace(".000", "");
  return link({ from: text(Math.floor(from / 1e3)), to: text(Math.ceil(to / 1e3)) });
}

export function go(address, { replace = false } = {}) {
  const isSame = new URL(address, location).search === location.search;
  history[replace || isSame ? "replaceState" : "pushState"](null, "", address);
  onChange();
}

export function watchRoute(listener) {
  onChange = listener;
  addEventListener("popstate", listener);
  addEventListener("click", (event) => {
    const anchor = event.target.closest("a[href^='?']");
    if (!anchor || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    go(anchor.getAttribute("href"));
    if (anchor.dataset.reveals) document.getElementById(anchor.dataset.reveals).scrollIntoView();
  });
  listener();
}
