// What each source's server guarantees, with its clock and its certificate.

/** @import {Child} from "./dom.js" */
/** @import {Source, Status} from "./types.js" */
import { fill, find, html, pill, small, table } from "./dom.js";
import { count, day, moment, span } from "./format.js";

/**
 * @param {Status} status
 * @returns {void}
 */
export function showSources(status) {
  fill(find("#sources"), table(["Source", "Guarantee", "Complete until", "Clock", "Certificate"], (status.sources ?? []).map((source) => [
    [html("b", "", source.name), small(source.endpoint), small(source.product)],
    guarantee(source),
    source.complete_until_ms ? [moment(source.complete_until_ms), small(`since ${moment(source.complete_from_ms)}`)] : ["Not known yet"],
    clock(source),
    certificate(source, status.now_ms),
  ])));
}

/**
 * @param {Source} source
 * @returns {Child[]}
 */
function guarantee({ guarantee, resumed, warnings }) {
  return [
    html("p", "sentence", guarantee?.sentence ?? "not known until it connects"),
    small(resumed && `This connection: ${resumed}`),
    ...(warnings ?? []).map((text) => html("p", "note", text)),
  ];
}

/**
 * @param {Source} source
 * @returns {Child[]}
 */
function clock({ connected, skew_seconds: skew, shifted, jumped_back: jumped }) {
  const text = Math.abs(skew) < 1 ? "In step" : `${span(Math.abs(skew))} ${skew < 0 ? "behind" : "ahead"}`;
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
