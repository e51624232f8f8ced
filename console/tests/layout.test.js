import assert from "node:assert/strict";
import { test } from "node:test";

import { eventually, withRig } from "./rig.js";

/** Runs in the page. @param {string[]} modules */
async function layout(modules) {
  const [{ live }, { Scene }] = await Promise.all(modules.map((path) => import(path)));
  const scene = new Scene(live.fabric);
  /** @type {import("../site/map/layout/plan.js").Box[]} */
  const boxes = [...scene.bodies.values()].map(({ reach }) => reach);
  const overlaps = boxes.some((a) =>
    boxes.some(
      (b) => a !== b && a.x < b.x + b.width && b.x < a.x + a.width && a.y < b.y + b.height && b.y < a.y + a.height,
    ),
  );
  return {
    shape: scene.plan.shape,
    groups: scene.plan.groups.length,
    boxes,
    overlaps,
    troubles: live.health.states.size,
  };
}

for (const [fabric, shape, groups] of /** @type {const} */ ([
  ["tree-32", "tree", 1],
  ["torus-6x5x3", "torus", 3],
  ["dragonfly-72", "groups", 9],
  ["irregular-512", "other", 1],
])) {
  test(`${fabric} is drawn by its structure, and stays put when a cable fails`, () =>
    withRig(async (rig) => {
      const { url, weft } = await rig.worker(["--simulate", fabric]);
      const page = await rig.open(`${url}/#/map`);
      await page.getByText("Every cable is sound.").waitFor();
      const look = () => page.evaluate(layout, ["/model/live.js", "/map/scene.js"]);
      const before = await look();
      assert.deepEqual([before.shape, before.groups, before.overlaps], [shape, groups, false]);

      /** @type {import("#api").Link[]} */
      const links = JSON.parse(await weft("--json", "links"));
      const trunk = links.find((link) => !JSON.stringify(link).includes("host-"));
      await weft("sim", "pull", trunk?.one?.name ?? "");
      await page.reload();
      await eventually(async () => assert.deepEqual(await look(), { ...before, troubles: 1 }));
    }));
}
