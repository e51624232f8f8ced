// Usage: screenshots.js FABRIC FOLDER [PICTURE]...
// Saves a picture of each page, or of those that are named.

import { setTimeout as sleep } from "node:timers/promises";

import { withRig } from "../tests/rig.js";
import { troubledFabric } from "./faults.js";

const [fabric, folder, ...wanted] = process.argv.slice(2);

await withRig(async (rig) => {
  const { url, weft } = await troubledFabric(rig, fabric);
  const page = await rig.open(url);
  const failing = page.getByRole("listitem").filter({ hasText: "Failing link" });
  const cable = (await failing.getByRole("link", { name: "Open the cable" }).getAttribute("href")) ?? "";
  const [, , node, port] = cable.split("/");
  /** @type {{ guid: string, kind: string }[]} */
  const nodes = JSON.parse(await weft("--json", "nodes"));
  const hosts = nodes.filter(({ kind }) => kind === "adapter").map(({ guid }) => guid);
  const route = `from=${hosts[0]}&to=${hosts.at(-1)}`;
  const chosen = `#/map?select=nodes/${node}/ports/${port}`;
  /** @type {Record<string, string>} */
  const pictures = {
    overview: "#/",
    map: "#/map",
    route: `#/map?${route}`,
    routes: "#/map?layer=routes",
    members: "#/map?layer=0x0010",
    chosen,
    ports: `#/map?select=nodes/${hosts[1]}`,
    switch: `#/switch/${node}`,
    host: `#/host/${hosts[1]}`,
    cable,
    action: cable,
    partition: "#/partition/0x0010",
    history: "#/history",
    dark: `#/map?${route}`,
    phone: "#/",
    "phone-map": chosen,
  };
  await sleep(6000);
  for (const name of wanted.length > 0 ? wanted : Object.keys(pictures)) {
    const viewport = name.startsWith("phone") ? { width: 390, height: 800 } : { width: 1360, height: 800 };
    const page = await rig.open(`${url}/${pictures[name]}`, {
      viewport,
      colorScheme: name === "dark" ? "dark" : "light",
    });
    await page.locator(".card").first().waitFor();
    if (name === "action") await page.getByRole("button", { name: "Drain" }).click();
    for (let step = 0; name === "ports" && step < 3; step++) await page.getByLabel("Zoom in").click();
    await page.getByText("Loading the figures").waitFor({ state: "detached" });
    await sleep(1000);
    await page.screenshot({ path: `${folder}/${name}.png` });
    await page.close();
  }
});
