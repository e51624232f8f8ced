// How the console does on a large fabric, and what open consoles cost the master.

import { writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

import { withRig } from "../tests/rig.js";

/** @import { Page } from "playwright-core" */

const [FABRIC, CONSOLES, REPAIRS, FRAMES] = ["tree-11664", 20, 15, 90];

/** @param {number[]} values @param {number} share */
const quantile = (values, share) => values.toSorted((a, b) => a - b)[Math.floor(values.length * share)].toFixed(0);

/** @param {Page} page */
async function load(page) {
  await page.getByText("Every cable is sound.").waitFor();
  return page.evaluate(async () => {
    await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
    const entries = /** @type {PerformanceResourceTiming[]} */ (performance.getEntries());
    return [performance.now(), entries.reduce((sum, { transferSize = 0 }) => sum + transferSize, 0)];
  });
}

/** The time between frames while the map moves in each. @param {Page} page */
function pan(page) {
  return page.evaluate(async (count) => {
    /** @type {number[]} */
    const times = [];
    for (let frame = 0; frame <= count; frame++) {
      const key = frame % 8 < 4 ? "ArrowLeft" : "ArrowRight";
      document.querySelector("canvas")?.dispatchEvent(new KeyboardEvent("keydown", { key }));
      times.push(await new Promise(requestAnimationFrame));
    }
    return times.slice(1).map((time, index) => time - times[index]);
  }, FRAMES);
}

await withRig(async (rig) => {
  const { url, weft } = await rig.worker(["--simulate", FABRIC]);
  await sleep(15_000);
  const page = await rig.open(`${url}/#/map`);
  const [milliseconds, bytes] = await load(page);
  console.log(`${FABRIC}: the map is drawn after ${milliseconds.toFixed(0)} ms and ${(bytes / 1e6).toFixed(2)} MB`);
  for (const [view, steps] of /** @type {const} */ ([
    ["pods", 0],
    ["switches", 4],
    ["hosts", 4],
    ["ports", 2],
  ])) {
    for (let step = 0; step < steps; step++) await page.getByLabel("Zoom in").click();
    const frames = await pan(page);
    console.log(
      `panning over ${view}: a frame takes ${quantile(frames, 0.5)} ms, and ${quantile(frames, 0.95)} at p95`,
    );
  }
  const pulled = performance.now();
  await weft("sim", "pull", "leaf-600/20");
  await page.waitForFunction(() => document.querySelector("aside")?.textContent.includes("leaf-600/20"));
  console.log(`a pulled cable shows after ${(performance.now() - pulled).toFixed(0)} ms`);

  // Operators' browsers do not run on the master's cores. Linux shares time by session before it goes by niceness.
  const session = await page.context().browser()?.newBrowserCDPSession();
  const [{ id }] = (await session?.send("SystemInfo.getProcessInfo"))?.processInfo ?? [];
  writeFileSync(`/proc/${id}/autogroup`, "19");
  await page.close();

  let leaf = 0;
  const repairs = async () => {
    const durations = [];
    while (durations.length < REPAIRS) {
      await weft("sim", "pull", `leaf-${(leaf += 19)}/21`);
      await sleep(3000);
      const { last_sweep: sweep } = JSON.parse(await weft("--json", "status"));
      if (sweep.writes > 0) durations.push(parseFloat(sweep.duration) * 1000);
    }
    return quantile(durations, 0.5);
  };
  const alone = await repairs();
  for (let index = 0; index < CONSOLES; index++) {
    const page = await rig.open(`${url}/#/${index % 2 ? "map" : ""}`);
    await page.locator(".card").first().waitFor();
  }
  console.log(`the median repair takes ${alone} ms, and ${await repairs()} ms with ${CONSOLES} consoles open`);
});
