// Numbers and times, as people read them.

export const rounded = (value) => String(value < 100 ? Number(value.toPrecision(value < 10 ? 2 : 3)) : Math.round(value));

export function duration(seconds) {
  const [scale, unit] = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"]].find(([least]) => seconds >= least) ??
    [0.001, "ms"];
  return `${rounded(seconds / scale)}\u00a0${unit}`;
}

export function size(bytes) {
  const step = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 4);
  return `${rounded(bytes / 1024 ** step)}\u00a0${["B", "KiB", "MiB", "GiB", "TiB"][step]}`;
}

export const count = (value) => value.toLocaleString("en");
export const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

const twoDigits = (value) => String(Math.trunc(value)).padStart(2, "0");
const minutesEast = (time) => -new Date(time).getTimezoneOffset();

// 2026-03-01 14:05:00, by the reader's clock.
export const calendar = (time) =>
  new Date(new Date(time).getTime() + minutesEast(time) * 60e3).toISOString().slice(0, 19).replace("T", " ");

export function zone(time) {
  const east = minutesEast(time);
  return east ? `${east < 0 ? "-" : "+"}${twoDigits(Math.abs(east) / 60)}:${twoDigits(Math.abs(east) % 60)}` : "UTC";
}

// These two are in a form that `redoubt restore --to-time` takes.
export const moment = (time) => `${calendar(time)} ${zone(time)}`;
// It keeps the daemon's microseconds, since either end of a range would be wrong if it were rounded.
export const exactMoment = (text) => `${calendar(text)}${text.match(/\.\d+/)?.[0] ?? ""} ${zone(text)}`;
