// Records, requests, writes and calls, with what became of them.

/** @import {Child} from "./dom.js" */
/** @import {Flow, Outcome, Status} from "./types.js" */
import { fill, find, html, pill, scroller, small, table } from "./dom.js";
import { count, moment, number, span } from "./format.js";

const search = /** @type {HTMLInputElement} */ (find("#key"));
const pause = /** @type {HTMLInputElement} */ (find("#pause"));

/** @type {Outcome[]} */
let newest = [];
/** @type {Outcome[]} those of the list, which stay while it is being read */
let listed = [];

/**
 * @param {Status} status
 * @returns {void}
 */
export function showExchange({ exchange }) {
  const flows = exchange.flows ?? [];
  newest = exchange.recent ?? [];
  find("#exchange").hidden = flows.length === 0;
  fill(find("#exchange .legend"), `${pending(exchange)} · ${count(exchange.keys, "key")} remembered`);
  fill(find("#exchange .flows"), ...flows.map(tile));
  list();
}

/** @type {(of: {pending: number, pending_seconds: number}) => string} */
const pending = (of) => `${number(of.pending)} pending${of.pending ? ` for ${span(of.pending_seconds)}` : ""}`;

/** @returns {void} */
function list() {
  const held = pause.checked || (document.querySelector("#outcomes .scroller")?.scrollTop ?? 0) > 0;
  if (!held) listed = newest;
  const key = search.value.trim().toLowerCase();
  const found = listed.filter((outcome) => outcome.key.toLowerCase().includes(key));
  fill(find("#held"), `${key ? `${found.length} of the` : "The"} last ${count(listed.length, "outcome")}`,
    held && (pause.checked ? ", paused" : ", paused until you scroll back up"));
  fill(find("#outcomes"), found.length > 0 && scroller("The last outcomes, newest first",
    table(["Flow", "Time", "Key", "Outcome"], found.map(row).reverse())));
}

/**
 * @param {Flow} flow
 * @returns {Element}
 */
function tile(flow) {
  const { kind, source, name, problem, results, declined, pending_key: key } = flow;
  const counts = Object.entries(results ?? {}).filter(([, n]) => n > 0).map(([result, n]) =>
    `${number(n)} ${result}${result === "answered" && declined ? `, ${number(declined)} of them declined` : ""}`);
  return html("li", "",
    small(kind, source), html("b", "", name),
    html("p", "", counts.join(" · ") || "nothing yet"),
    html("small", flow.pending_seconds >= 5 ? "note" : "", pending(flow), flow.pending_seconds >= 5 && key && `: ${key}`),
    problem && html("p", "note", problem));
}

/**
 * @param {Outcome} outcome
 * @returns {Child[][]}
 */
function row({ ms, kind, source, name, key, result, ok, detail, approved }) {
  return [
    [html("b", "", name), small(kind, source)],
    [moment(ms)],
    [html("code", "", key || "–")],
    [ok && approved === false ? pill("warning", "declined") : pill(ok ? "ok" : "problem", ok && approved ? "approved" : result),
      small(detail)],
  ];
}

search.addEventListener("input", list);
pause.addEventListener("change", list);
