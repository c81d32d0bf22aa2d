// Numbers and times in words. The page is in English, so "1,200" means the same in every browser.

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const fraction = new Intl.NumberFormat("en", { maximumFractionDigits: 2 });
const short = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

/** @type {(n: number) => string} */
export const number = (n) => (Math.abs(n) < 10 ? fraction : whole).format(n);

/** @type {(n: number) => string} */
export const compact = (n) => short.format(n);

/** @type {(n: number, noun: string) => string} */
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

/**
 * @param {number} n
 * @returns {string}
 */
export function bytes(n) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(n, 1)) / 10));
  return `${number(Math.round((n / 1024 ** power) * 10) / 10)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** @type {[string, number][]} */
const units = [["years", 365 * 86400], ["days", 86400], ["h", 3600], ["min", 60]];

/**
 * Writes seconds as the verdict's sentences do: in one unit, rounded down.
 * @param {number} seconds
 * @returns {string}
 */
export function span(seconds) {
  const [name, size] = units.find(([, size]) => seconds >= 2 * size) ?? ["s", 1];
  return `${Math.floor(Math.max(seconds, 0) / size)} ${name}`;
}

/**
 * Writes the length of something that has happened, in full and rounded up, so that no loss looks smaller than it was.
 * @param {number} ms
 * @returns {string}
 */
export function duration(ms) {
  const s = Math.max(1, Math.ceil(ms / 1000));
  const parts = [[Math.floor(s / 86400), "d"], [Math.floor(s / 3600) % 24, "h"], [Math.floor(s / 60) % 60, "min"], [s % 60, "s"]];
  return parts.filter(([n]) => n).flat().join(" ");
}

/**
 * A moment with its offset from UTC, for comparing with a log.
 * @param {number} ms
 * @returns {string}
 */
export function zoned(ms) {
  const offset = new Date(ms).toLocaleTimeString("en-GB", { timeZoneName: "shortOffset" }).match(/GMT([+-](?!0$).*)/);
  return `${moment(ms)} UTC${offset?.[1] ?? ""}`;
}

/** @type {(seconds: number) => string} */
export const skewed = (seconds) => `${span(Math.abs(seconds))} ${seconds < 0 ? "behind" : "ahead"}`;

/** @type {(ms: number) => string} */
export const day = (ms) => new Date(ms).toLocaleDateString("en-GB", { dateStyle: "medium" });

/**
 * A time in the browser's zone, with its day unless that is today.
 * @param {number} ms
 * @returns {string}
 */
export function moment(ms) {
  const date = new Date(ms);
  const time = date.toLocaleTimeString("en-GB");
  return date.toDateString() === new Date().toDateString() ? time : `${day(ms)}, ${time}`;
}
