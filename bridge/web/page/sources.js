// What each source's server guarantees, with its clock and its certificate, and the outages of the last day.

/** @import {Child} from "./dom.js" */
/** @import {Source, Status} from "./types.js" */
import { fill, find, html, pill, scroller, small, table } from "./dom.js";
import { count, day, duration, moment, skewed, span, zoned } from "./format.js";

/**
 * @param {Status} status
 * @returns {void}
 */
export function showSources(status) {
  fill(find("#sources"), table(["Source", "Guarantee", "Complete until", "Clock", "Certificate"], (status.sources ?? []).map((source) => [
    [html("b", "", source.name), small(source.endpoint), small(source.product)],
    guarantee(source, status.now_ms),
    source.complete_until_ms ? [moment(source.complete_until_ms), small(`since ${moment(source.complete_from_ms)}`),
      small(Math.abs(source.skew_seconds) >= 1 && "by its own clock")] : ["Not known yet"],
    clock(source),
    certificate(source, status.now_ms),
  ])));
}

/**
 * @param {Source} source
 * @param {number} now
 * @returns {Child[]}
 */
function guarantee({ guarantee, resumed, warnings, connected, since_ms: since, backfill }, now) {
  const left = (guarantee?.hold_seconds ?? 0) - (now - since) / 1000;
  const sentence = !guarantee ? "not known until it connects"
    : connected ? guarantee.sentence
    : left > 0 ? `down. If it is running, it holds its values for about ${span(left)} more`
    : `down for longer than the ${span(guarantee.hold_seconds)} that it holds values, so expect a gap`;
  return [
    html("p", "sentence", sentence),
    small(connected && resumed && `This connection: ${resumed}`),
    small(backfill.values > 0 && `${count(backfill.values, "value")} recovered from its history`,
      backfill.state && `Filling a gap: ${backfill.state}`),
    ...(warnings ?? []).map((text) => html("p", "note", text)),
  ];
}

/**
 * @param {Source} source
 * @returns {Child[]}
 */
function clock({ connected, skew_seconds: skew, shifted, jumped_back: jumped }) {
  const text = Math.abs(skew) < 1 ? "In step" : skewed(skew);
  return [
    !connected ? "–" : Math.abs(skew) > 60 ? pill("warning", text) : text,
    small(shifted > 0 && `${count(shifted, "value")} shifted`),
    small(jumped > 0 && `${count(jumped, "value")} jumped back`),
  ];
}

/**
 * @param {Source} source
 * @param {number} now
 * @returns {Child[]}
 */
function certificate({ certificate_expiry_ms: expiry, security }, now) {
  const left = (expiry - now) / 1000;
  const until = !expiry ? "–"
    : left <= 0 ? pill("problem", `Expired on ${day(expiry)}`)
    : left < 30 * 86400 ? pill("warning", `Expires in ${span(left)}`)
    : `Valid until ${day(expiry)}`;
  return [until, small(security && `Security: ${security}`)];
}

/**
 * @param {Status} status
 * @returns {void}
 */
export function showOutages({ outages, now_ms: now }) {
  const rows = (outages ?? []).map(({ kind, name, from_ms: from, until_ms: until, problem }) => [
    [html("b", "", name || "The bridge"), small(name && kind)],
    [from ? zoned(from) : "Unknown"],
    [until ? zoned(until) : pill("problem", "Still down")],
    [from ? duration((until || now) - from) : "–"],
    [html("p", "sentence", problem)],
  ]);
  fill(find("#outages"),
    html("header", "", html("h2", "", "Outages"), html("p", "legend", `${rows.length || "None"} in the last day`)),
    rows.length > 0 && scroller("The outages, newest first", table(["What", "From", "Until", "Length", "Cause"], rows.reverse())));
}
