// Each source's complete span as a bar through time, with its gaps and what was recovered, and the gaps as a list.

/** @import {Child} from "./dom.js" */
/** @import {Gap, Source, Status} from "./types.js" */
import { fill, find, html, pill, scroller, small, svg, table } from "./dom.js";
import { count, duration, skewed, span, zoned } from "./format.js";

/** The spans that the timeline picks from, in hours. An older gap is only in the list. */
const WINDOWS = [1 / 6, 1, 6, 24, 7 * 24, 30 * 24];
const SIZE = 1000;
const NARROWEST = 5;
const EVERY_SOURCE = "all sources";

/** @type {Record<string, string>} */
const causes = {
  subscription_lost: "The server restarted, or the bridge was away too long.",
  message_lost: "The server couldn't send a notification again, or a machine's counter skipped numbers.",
  server_overflow: "The server's queue overflowed: the bridge was away too long, or a tag changed too fast.",
  not_polled: "Reads of polled tags were missed.",
  undecodable: "The server sent something that couldn't be read.",
  spool_full: "The oldest values were deleted from the spool.",
  spool_damaged: "A part of the spool couldn't be read.",
  rejected: "The broker wouldn't take them.",
  broker_lost: "The broker lost what it had confirmed, and the spool no longer had it.",
  expired: "The UNS deleted messages before a write or call read them.",
};

/** @type {Map<string, number>} each source's last known skew in seconds, since one that is down tells none */
const skews = new Map();

/**
 * @param {Status} status
 * @returns {void}
 */
export function showGaps(status) {
  const further = (status.destinations ?? []).slice(1);
  const gaps = [...(status.gaps ?? []), ...further.flatMap((to) => (to.gaps ?? []).map((gap) => ({ ...gap, destination: to.name })))];
  if (further.length) gaps.sort((a, b) => a.until_ms - b.until_ms);
  const sources = status.sources ?? [];
  for (const source of sources) if (source.connected) skews.set(source.name, source.skew_seconds);
  const waiting = gaps.filter((gap) => !gap.sent).length;
  const summary = !gaps.length ? "No gaps" : `${count(gaps.length, "gap")}${waiting ? `, ${waiting} not announced yet` : ""}`;
  fill(find("#gaps"),
    html("header", "", html("h2", "", "Complete spans and gaps"),
      html("p", "legend", html("span", "ok", "complete"), html("span", "problem", "gap"), html("span", "in", "recovered"),
        html("span", "unknown", "not proven"), html("b", "", summary))),
    timeline(sources, gaps, status.now_ms),
    gaps.length > 0 && scroller("The gaps, newest first", table(["Cause", "Source", "When", "Lost", "In the UNS"],
      gaps.map((gap) => row(gap, sources.find(({ name }) => name === gap.source))).reverse())));
}

/**
 * Spans and gaps are in the values' own time, so each bar is moved by its server's skew.
 * @param {Source[]} sources
 * @param {Gap[]} gaps
 * @param {number} now
 * @returns {Element}
 */
function timeline(sources, gaps, now) {
  /** @type {(source: string, ms: number) => number} */
  const age = (source, ms) => now - ms + 1000 * (skews.get(source) ?? 0);
  const oldest = Math.max(0, ...gaps.map((gap) => age(gap.source, gap.from_ms || gap.until_ms)),
    ...sources.map(({ name, complete_from_ms: from }) => (from ? Math.min(age(name, from), 24 * 3600_000) : 0)));
  const length = 3600_000 * (WINDOWS.find((hours) => hours * 3600_000 >= oldest) ?? Math.max(...WINDOWS));
  /** @type {(source: string, kind: string, what: string, from: number, until: number) => Child} */
  const mark = (source, kind, what, from, until) => {
    const [left, right] = [from, until].map((ms) => Math.round(SIZE * Math.min(1, Math.max(0, 1 - age(source, ms) / length))));
    return age(source, until) < length && svg("rect", {
      class: kind, x: Math.min(left, SIZE - NARROWEST), width: Math.max(right - left, NARROWEST),
      y: kind === "recovered" ? 1 : 0, height: kind === "recovered" ? 1 : 2,
    }, svg("title", {}, `${what}${from ? ` from ${zoned(from)}` : ""} until ${zoned(until)}`));
  };
  const lanes = sources.flatMap(({ name, complete_from_ms: from, complete_until_ms: until, backfill }) => [
    html("span", "", name),
    svg("svg", { viewBox: `0 0 ${SIZE} 2`, preserveAspectRatio: "none" },
      until > 0 && mark(name, "complete", "complete", from, until),
      ...gaps.filter((gap) => !gap.source || gap.source === name).map((gap) => mark(name, "gap", gap.cause, gap.from_ms, gap.until_ms)),
      ...(backfill.recovered ?? []).filter((got) => got.values > 0).map((got) =>
        mark(name, "recovered", `${count(got.values, "value")} recovered`, got.from_ms, got.until_ms))),
  ]);
  return html("div", { class: "timeline", role: "img", "aria-label": "Each source's complete span, and the gaps of the list below" }, ...lanes,
    html("div", "x", html("span", "", `${span(length / 1000)} ago`), html("span", "", "now")));
}

/**
 * @param {Gap} gap
 * @param {Source | undefined} of
 * @returns {Child[][]}
 */
function row(gap, of) {
  const { cause, source, from_ms: from, until_ms: until, values, tags, sent, destination } = gap;
  const skew = cause === "expired" ? 0 : skews.get(source) ?? 0;
  return [
    [html("b", "", cause), small(Object.hasOwn(causes, cause) && causes[cause])],
    [source || EVERY_SOURCE, small(gap.location), small(destination !== undefined && `only for ${destination}`)],
    [from !== 0 && html("p", "", `from ${zoned(from)}`), html("p", "", `until ${zoned(until)}`), small(from !== 0 && `for ${duration(until - from)}`),
      Math.abs(skew) >= 1 && html("p", "note", `by the clock of ${source}, which is ${skewed(skew)}`)],
    [values === null ? "Number unknown" : count(values, "value"),
      html("small", "names", tags ? `of ${tags.join(", ")}` : "of all tags"), recovery(gap, of)],
    [sent ? pill("ok", "Announced") : pill("warning", "Not yet")],
  ];
}

/**
 * A history may lack values, so this counts what came back and never calls a gap closed.
 * @param {Gap} gap
 * @param {Source | undefined} source
 * @returns {Child}
 */
function recovery(gap, source) {
  const results = (source?.backfill.recovered ?? []).filter((got) => got.cause === gap.cause &&
    got.from_ms < gap.until_ms && got.until_ms > gap.from_ms && (!gap.location || got.location === gap.location));
  const values = results.reduce((sum, got) => sum + got.values, 0);
  return results.length > 0 && html("p", "recovery", `${count(values, "value")} recovered from the server's history`);
}
