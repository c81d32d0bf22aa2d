// The way of a value: from the sources through the spool to the UNS.

/** @import {Level, Source, Status} from "./types.js" */
/** @typedef {(level: Level, text: string) => Element} Pill */
import { figure, fill, find, html, pill, scroller, small } from "./dom.js";
import { bytes, count, number, span } from "./format.js";

/**
 * @param {Status} status
 * @param {boolean} current whether the status still holds
 * @returns {void}
 */
export function showFlow(status, current) {
  /** @type {Pill} */
  const state = current ? pill : () => pill("unknown", "Unknown");
  const arriving = status.collecting && (status.sources ?? []).some((source) => source.connected);
  const several = (status.destinations ?? []).some((to) => to.kind !== "uns") || (status.destinations ?? []).length > 1;
  const delivering = (status.destinations ?? []).filter((to) => to.connected);
  fill(find("#flow"),
    sources(status, state),
    pipe(current, arriving, status.spool.values_per_second),
    spool(status, state),
    pipe(current, several ? delivering.length > 0 : status.delivering,
      several ? Math.max(0, ...delivering.map((to) => to.values_per_second)) : status.uns.values_per_second),
    several ? destinations(status, state) : uns(status, state));
}

/**
 * @param {boolean} current
 * @param {boolean} whole
 * @param {number} rate
 * @returns {Element}
 */
function pipe(current, whole, rate) {
  if (!current) return html("div", "pipe unknown", html("span", "", "?"), html("i", ""));
  if (!whole) return html("div", "pipe problem", html("span", "", "stopped"), html("i", ""));
  return html("div", rate > 0 ? "pipe ok moving" : "pipe ok", html("span", "", `${number(rate)}/s`), html("i", ""));
}

/**
 * @param {string} title
 * @param {Element} state
 * @param {...import("./dom.js").Child} body
 * @returns {Element}
 */
function stage(title, state, ...body) {
  return html("div", "card stage", html("header", "", html("h2", "", title), state), ...body);
}

/** @type {(status: Status, ms: number) => string} */
const since = (status, ms) => (ms ? ` for ${span((status.now_ms - ms) / 1000)}` : "");

/**
 * @param {Status} status
 * @param {Pill} state
 * @returns {Element}
 */
function sources(status, state) {
  // Those that are down come first, since a long list scrolls.
  const all = [...(status.sources ?? [])].sort((a, b) => Number(a.connected) - Number(b.connected));
  const up = all.filter((source) => source.connected);
  const level = up.length === all.length ? "ok" : up.length ? "warning" : "problem";
  /** @type {(of: (source: Source) => number) => number} */
  const sum = (of) => all.reduce((total, source) => total + of(source), 0);
  const bad = sum((source) => source.not_good);
  return stage("Sources", state(level, `${up.length} of ${all.length} connected`),
    html("dl", "figures",
      figure("Tags", number(sum((source) => source.tags))),
      figure("Not Good", number(bad), bad ? "warning" : "")),
    scroller("Each source's state", ...all.map((source) =>
      html("p", source.connected ? "source ok" : "source problem",
        html("b", "", source.name),
        html("span", "", source.connected ? `${number(source.values_per_second)}/s` : `down${since(status, source.since_ms)}`)))));
}

/**
 * @param {Status} status
 * @param {Pill} state
 * @returns {Element}
 */
function spool({ spool, collecting, delivering }, state) {
  /** @type {[Level, string]} */
  const [level, word] = !collecting ? ["problem", "Not collecting"]
    : spool.problem ? ["problem", "Needs attention"]
    : spool.warning ? ["warning", 2 * spool.bytes >= spool.max_bytes ? "Filling up" : "Holding the backlog"]
    : ["ok", delivering ? "Collecting" : "Holding the backlog"];
  return stage("Spool", state(level, word),
    html("dl", "figures",
      figure("Backlog", number(spool.backlog)),
      figure("Oldest", spool.backlog + spool.urgent_backlog ? span(spool.oldest_age_seconds) : "–"),
      figure("Room for", spool.hours_left === null ? "–" : span(spool.hours_left * 3600), spool.warning ? "warning" : "")),
    html("div", "foot",
      html("progress", { class: level, value: spool.bytes, max: spool.max_bytes, "aria-label": "The spool's size" }),
      small(`${bytes(spool.bytes)} of ${bytes(spool.max_bytes)}`, `${bytes(spool.free_bytes)} free on the disk`,
        spool.urgent_backlog > 0 && `${count(spool.urgent_backlog, "urgent message")} waiting`,
        spool.catch_up_seconds !== null && spool.catch_up_seconds >= 1 && `caught up in ${span(spool.catch_up_seconds)}`)));
}

/**
 * @param {Status} status
 * @param {Pill} state
 * @returns {Element}
 */
function uns(status, state) {
  const { uns } = status;
  /** @type {[Level, string]} */
  const [level, word] = status.delivering ? (uns.unsafe ? ["problem", "Can lose messages"] : ["ok", "Delivering"])
    : ["problem", uns.connected ? "Not confirming" : `Down${since(status, uns.since_ms)}`];
  // The demo has its own count of what was delivered, which outlives a kill.
  const delivered = find("#demo").hidden && figure("Delivered since the start", number(uns.delivered));
  return stage("Unified Namespace", state(level, word),
    html("dl", "figures", delivered, figure("Sent since the start", bytes(uns.sent_bytes))),
    html("div", "foot",
      ...(uns.warnings ?? []).map((text) => html("p", "note", text)),
      small(`${uns.topic} on ${(uns.brokers ?? []).join(", ")}`)));
}

/**
 * @param {Status} status
 * @param {Pill} state
 * @returns {Element}
 */
function destinations(status, state) {
  const all = status.destinations ?? [];
  const up = all.filter((to) => to.connected);
  const level = !up.length || all.some((to) => to.unsafe) ? "problem" : up.length < all.length ? "warning" : "ok";
  return stage("Destinations", state(level, `${up.length} of ${all.length} delivering`),
    ...all.flatMap((to) => [
      html("p", to.connected && !to.unsafe ? "source ok" : "source problem",
        html("b", "", to.name),
        html("span", "", to.connected ? `${number(to.values_per_second)}/s` : `down${since(status, to.since_ms)}`)),
      small(to.kind !== to.name && to.kind, `${count(to.backlog, "value")} waiting`,
        to.backlog > 0 && to.oldest_age_seconds >= 2 && `the oldest for ${span(to.oldest_age_seconds)}`,
        `${to.topic} on ${(to.brokers ?? []).join(", ")}`),
      ...(to.warnings ?? []).map((text) => html("p", "note", text)),
    ]));
}
