// The table of tags. The bridge searches and the page holds one page of rows, so that 50,000 tags
// weigh no more here than 50. It is refreshed only while someone can see it.

/** @import {Child} from "./dom.js" */
/** @import {Source, Status, Tag} from "./types.js" */
import { ask } from "./api.js";
import { fill, find, html, pill, small, table } from "./dom.js";
import { count, number, span } from "./format.js";

const ROWS = 25;
const TYPING_MS = 150;

const search = /** @type {HTMLInputElement} */ (find("#search"));
const bad = /** @type {HTMLInputElement} */ (find("#bad"));
const previous = /** @type {HTMLButtonElement} */ (find("#previous"));
const next = /** @type {HTMLButtonElement} */ (find("#next"));

/** @type {Status | null} */
let status = null;
let offset = 0;
let inView = false;
let typing = 0;
/** The number of the newest request, whose answer alone is shown, and of the last that ended. */
let asked = 0;
let ended = 0;

/**
 * @param {Status} current
 * @returns {void}
 */
export function showTags(current) {
  status = current;
  if (asked === 0 || (inView && !document.hidden && asked === ended)) load();
}

/** @returns {Promise<void>} */
async function load() {
  const request = ++asked;
  const query = new URLSearchParams({ search: search.value.trim(), bad: `${bad.checked}`, offset: `${offset}`, limit: `${ROWS}` });
  const page = await ask(`api/tags?${query}`).catch(() => null);
  if (request !== asked) return;
  ended = request;
  find("#tag-rows").classList.toggle("old", !page);
  if (!page) fill(find("#range"), "These rows couldn't be refreshed.");
  else if (offset > 0 && offset >= page.total) turnTo(ROWS * Math.max(0, Math.ceil(page.total / ROWS) - 1));
  else draw(page.tags, page.total);
}

/**
 * @param {Tag[]} tags
 * @param {number} total
 * @returns {void}
 */
function draw(tags, total) {
  const sources = new Map(status?.sources?.map((source) => [source.name, source]));
  fill(find("#tag-rows"), total > 0 &&
    table(["Tag", "Source", "Value", "Quality", "Age"], tags.map((tag) => row(tag, sources.get(tag.source)))));
  fill(find("#range"), total > 0 ? `${number(offset + 1)}–${number(offset + tags.length)} of ${count(total, "tag")}`
    : search.value || bad.checked ? "No tag matches." : "No tags yet.");
  previous.disabled = offset === 0;
  next.disabled = offset + ROWS >= total;
}

/**
 * @param {Tag} tag
 * @param {Source | undefined} source
 * @returns {Child[][]}
 */
function row(tag, source) {
  // The timestamp is by the server's clock, so its age is too.
  const age = ((status?.now_ms ?? 0) - tag.timestamp_ms) / 1000 + (source?.skew_seconds ?? 0);
  const current = source?.connected && tag.quality.startsWith("Good");
  return [
    [html("b", "", tag.name), small(tag.node)],
    [tag.source],
    [html("code", current ? "" : "old", tag.value || "–"), tag.value && tag.unit && html("span", "unit", ` ${tag.unit}`)],
    [source?.connected ? quality(tag.quality) : pill("unknown", "Source down"), small(tag.problem)],
    [tag.timestamp_ms ? span(age) : "–"],
  ];
}

/**
 * @param {string} name
 * @returns {Element}
 */
function quality(name) {
  if (!name) return pill("unknown", "No value yet");
  return pill(name.startsWith("Good") ? "ok" : name.startsWith("Bad") ? "problem" : "warning", name);
}

/**
 * @param {number} first
 * @returns {void}
 */
function turnTo(first) {
  offset = Math.max(0, first);
  load();
}

search.addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(() => turnTo(0), TYPING_MS);
});
bad.addEventListener("change", () => turnTo(0));
previous.addEventListener("click", () => turnTo(offset - ROWS));
next.addEventListener("click", () => turnTo(offset + ROWS));
new IntersectionObserver((entries) => {
  inView = entries[entries.length - 1].isIntersecting;
  if (status) showTags(status);
}, { rootMargin: "200px" }).observe(find("#tags"));
