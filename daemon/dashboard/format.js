// Numbers and times, as people read them.

const rounded = (value) => String(value < 100 ? Number(value.toPrecision(value < 10 ? 2 : 3)) : Math.round(value));

export function duration(seconds) {
  const [scale, unit] = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"]].find(([least]) => seconds >= least) ??
    [0.001, "ms"];
  return `${rounded(seconds / scale)} ${unit}`;
}

export function size(bytes) {
  const step = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 4);
  return `${rounded(bytes / 1024 ** step)} ${["B", "KiB", "MiB", "GiB", "TiB"][step]}`;
}

export const count = (value) => value.toLocaleString("en");

// In the reader's zone, and in a form that `redoubt restore --to-time` takes. Sweden writes it so.
export const moment = (time) => new Date(time).toLocaleString("sv");
export const clock = (time) => new Date(time).toLocaleTimeString("sv");
