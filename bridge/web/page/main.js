// Asks the bridge once a second and hands the answer to each part of the page.
// Whenever the last answer is no longer current, the page says so and withdraws every state.

/** @import {Demo, Point, Status} from "./types.js" */
import { ask, TIMEOUT_MS } from "./api.js";
import { Chart } from "./chart.js";
import { showDemo } from "./demo.js";
import { fill, find, pill } from "./dom.js";
import { showExchange } from "./exchange.js";
import { showFlow } from "./flow.js";
import { moment, span } from "./format.js";
import { showGaps } from "./gaps.js";
import { showOutages, showSources } from "./sources.js";
import { showTags } from "./tags.js";
import { showVerdict, unknown } from "./verdict.js";

const PERIOD_MS = 1000;
/** How often the charts take the bridge's points, which are fewer than their own. */
const RECALL_MS = 300_000;

const rates = new Chart(find("#rates"), "Values a second", [["stored", "in"], ["delivered", "out"]]);
const backlog = new Chart(find("#backlog"), "Backlog", [["waiting", "wait"]]);

/** @type {Status | null} */
let last = null;
/** When that arrived, by the browser's clock. */
let lastAt = 0;
/** Only the demo has an answer at api/demo, so any other bridge is asked once. */
let mayBeDemo = true;
let recalledAt = 0;

/**
 * @param {Status} status
 * @returns {void}
 */
function show(status) {
  // After an upgrade, a page that hangs on a wall fetches the script that belongs to the new JSON.
  if (last && last.version !== status.version) location.reload();
  [last, lastAt] = [status, Date.now()];
  document.body.classList.remove("stale");
  find("#live").hidden = false;
  fill(find("#location"), status.location);
  fill(find("#contact"), pill("ok", `Live · ${moment(lastAt)}`));
  fill(find("#about"), `uabridge ${status.version} · up ${span(status.uptime_seconds)} · ${status.config.path}`);
  showVerdict(status.verdict, status.location);
  showFlow(status, true);
  rates.add([status.spool.values_per_second, status.uns.values_per_second]);
  backlog.add([status.spool.backlog]);
  showSources(status);
  showGaps(status);
  showOutages(status);
  showExchange(status);
  showTags(status);
}

/**
 * @param {string} headline
 * @param {string} cause
 * @returns {void}
 */
function showStale(headline, cause) {
  document.body.classList.add("stale");
  fill(find("#contact"), pill("problem", last ? `No contact for ${span((Date.now() - lastAt) / 1000)}` : "No contact"));
  showVerdict(unknown(headline, cause, last && moment(lastAt)), last?.location ?? "uabridge");
  if (last) showFlow(last, false);
  recalledAt = 0;
  rates.add(null);
  backlog.add(null);
}

/** @type {(cause: string) => void} */
const showNoContact = (cause) =>
  showStale("No contact with the bridge", `${cause} On its machine, run: uabridge status`);

/** @returns {Promise<void>} */
async function update() {
  /** @type {Demo | null} */
  const demo = mayBeDemo ? await ask("api/demo") : null;
  mayBeDemo = demo !== null;
  if (demo) showDemo(demo);
  if (demo?.bridge_down) showStale("The bridge was killed", "The PLC holds its values until the bridge is back.");
  else {
    if (Math.abs(Date.now() - recalledAt) > RECALL_MS) await recall();
    show(await ask("api/status"));
  }
}

/**
 * Gives the charts the bridge's last day, moved to the browser's clock.
 * @returns {Promise<void>}
 */
async function recall() {
  /** @type {{now_ms: number, points: Point[] | null}} */
  const day = await ask("api/day");
  recalledAt = Date.now();
  /** @type {(values: (point: Point) => number[]) => import("./chart.js").Sample[]} */
  const samples = (values) => (day.points ?? []).flatMap((point) => {
    const ms = point.ms + recalledAt - day.now_ms;
    return [...(point.first ? [{ ms, values: null }] : []), { ms, values: values(point) }];
  });
  rates.remember(samples((point) => [point.stored, point.delivered]));
  backlog.remember(samples((point) => [point.backlog]));
}

/**
 * A device that wakes from sleep shows its old picture until a request fails, unless this steps in.
 * @returns {void}
 */
function doubtOldAnswer() {
  const old = last && Date.now() - lastAt > TIMEOUT_MS + 2 * PERIOD_MS;
  if (old && !document.hidden && !document.body.classList.contains("stale")) showNoContact("Its answer is overdue.");
}

/** @returns {Promise<never>} */
async function run() {
  for (;;) {
    await update().catch((/** @type {Error} */ error) => showNoContact(error.message));
    await new Promise((resolve) => setTimeout(resolve, PERIOD_MS - (Date.now() % PERIOD_MS)));
  }
}

document.addEventListener("visibilitychange", doubtOldAnswer);
setInterval(doubtOldAnswer, PERIOD_MS);
run();
