// The announced losses, on a timeline with a lane for each source, and as a list.

/** @import {Child} from "./dom.js" */
/** @import {Gap, Status} from "./types.js" */
import { fill, find, html, pill, scroller, small, svg, table } from "./dom.js";
import { count, moment, number, span } from "./format.js";

/** The spans that the timeline picks from, in hours. An older gap is only in the list. */
const WINDOWS = [1 / 6, 1, 6, 24, 7 * 24, 30 * 24];
const SIZE = 1000;
const NARROWEST = 5;
const EVERY_SOURCE = "all sources";

/** @type {Record<string, string>} */
const causes = {
  subscription_lost: "The server restarted, or the bridge was away too long.",
  message_lost: "The server couldn't send a notification again.",
  server_overflow: "A tag changed faster than the server's queue could hold.",
  not_polled: "Reads of polled tags were missed.",
  undecodable: "The server sent something that couldn't be read.",
  spool_full: "The oldest values were deleted from the spool.",
  spool_damaged: "A part of the spool couldn't be read.",
  rejected: "The broker wouldn't take them.",
  broker_lost: "The broker lost what it had confirmed, and the spool no longer had it.",
  expired: "The UNS deleted messages before a write or call read them.",
};

/**
 * @param {Status} status
 * @returns {void}
 */
export function showGaps(status) {
  const further = (status.destinations ?? []).slice(1);
  const gaps = [...(status.gaps ?? []), ...further.flatMap((to) => (to.gaps ?? []).map((gap) => ({ ...gap, destination: to.name })))];
  if (further.length) gaps.sort((a, b) => a.until_ms - b.until_ms);
  const summary = gaps.length ? count(gaps.length, "announced gap") : `None in the ${span(status.uptime_seconds)} since the start`;
  fill(find("#gaps"),
    html("header", "", html("h2", "", "Gaps"), html("p", "legend", summary)),
    gaps.length > 0 && timeline(gaps, status.now_ms),
    gaps.length > 0 && scroller("The gaps, newest first",
      table(["Cause", "Source", "When", "Lost", "In the UNS"], gaps.map(row).reverse())));
}

/**
 * @param {Gap[]} gaps
 * @param {number} now
 * @returns {Element}
 */
function timeline(gaps, now) {
  const age = now - Math.min(...gaps.map((gap) => gap.from_ms || gap.until_ms));
  const length = 3600_000 * (WINDOWS.find((hours) => hours * 3600_000 >= age) ?? Math.max(...WINDOWS));
  /** @type {(ms: number) => number} */
  const x = (ms) => Math.round(SIZE * Math.min(1, Math.max(0, 1 - (now - ms) / length)));
  /** @type {(gap: Gap) => Element} */
  const mark = (gap) => svg("rect", {
    x: Math.min(x(gap.from_ms), SIZE - NARROWEST), width: Math.max(x(gap.until_ms) - x(gap.from_ms), NARROWEST), height: 1,
  }, svg("title", {}, `${gap.cause}, until ${moment(gap.until_ms)}`));
  const lanes = [...new Set(gaps.map((gap) => gap.source))].sort().flatMap((source) => [
    html("span", "", source || EVERY_SOURCE),
    svg("svg", { viewBox: `0 0 ${SIZE} 1`, preserveAspectRatio: "none" },
      ...gaps.filter((gap) => gap.source === source && gap.until_ms > now - length).map(mark)),
  ]);
  return html("div", { class: "timeline", role: "img", "aria-label": "The gaps of the list below, on a timeline" }, ...lanes,
    html("div", "x", html("span", "", `${span(length / 1000)} ago`), html("span", "", "now")));
}

/**
 * @param {Gap} gap
 * @returns {Child[][]}
 */
function row({ cause, source, from_ms: from, until_ms: until, values, tags, sent, destination }) {
  return [
    [html("b", "", cause), small(Object.hasOwn(causes, cause) && causes[cause])],
    [source || EVERY_SOURCE, small(destination !== undefined && `only for ${destination}`)],
    from ? [moment(from), small(`for ${span(Math.ceil((until - from) / 1000))}`)] : [`until ${moment(until)}`],
    [values === null ? "Number unknown" : count(values, "value"), small(tagNames(tags))],
    [sent ? pill("ok", "Announced") : pill("warning", "Waiting")],
  ];
}

/**
 * @param {string[] | null} tags
 * @returns {string}
 */
function tagNames(tags) {
  if (!tags) return "of all tags";
  return `of ${tags.slice(0, 2).join(", ")}${tags.length > 2 ? ` and ${number(tags.length - 2)} more` : ""}`;
}
