// The demo's buttons, and its count of what the plant made against what arrived.

/** @import {Demo} from "./types.js" */
import { ask } from "./api.js";
import { figure, fill, find } from "./dom.js";
import { number } from "./format.js";

const REFUSAL_MS = 4000;
let refusedAt = 0;

/**
 * @param {Demo} demo
 * @returns {void}
 */
export function showDemo(demo) {
  find("#demo").hidden = false;
  label("cable", demo.cable_pulled, "Pull the PLC's cable", "Plug the cable back in");
  label("uplink", demo.uplink_cut, "Cut the uplink", "Restore the uplink");
  label("kill", demo.bridge_down, "Kill the bridge", "Starting again…");
  find("#kill").ariaDisabled = `${demo.bridge_down}`;
  if (Date.now() - refusedAt > REFUSAL_MS) fill(find("#refusal"));
  fill(find("#tally"),
    figure("Made", number(demo.made)),
    figure("Delivered", number(demo.delivered)),
    figure("On the way", number(demo.in_flight)),
    figure("Lost, in a gap", number(demo.announced), demo.announced ? "problem" : ""),
    figure("Lost in silence", number(demo.lost), demo.lost ? "problem" : ""));
}

/**
 * @param {string} action
 * @param {boolean} broken
 * @param {string} toBreak
 * @param {string} toMend
 * @returns {void}
 */
function label(action, broken, toBreak, toMend) {
  const button = find(`#${action}`);
  button.classList.toggle("pressed", broken);
  fill(button, broken ? toMend : toBreak);
}

for (const button of find("#demo").querySelectorAll("button")) {
  button.addEventListener("click", async () => {
    if (button.ariaDisabled === "true") return;
    fill(find("#refusal"));
    await ask(`api/demo/${button.id}`, "POST")
      .then(showDemo, (/** @type {Error} */ error) => {
        refusedAt = Date.now();
        fill(find("#refusal"), error.message);
      });
  });
}
