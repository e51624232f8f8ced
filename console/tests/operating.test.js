import assert from "node:assert/strict";
import { test } from "node:test";

import { eventually, freeAddress, withRig } from "./rig.js";

/** @import { Page } from "playwright-core" */

/** Goes through the dry run, and returns the dialog. @param {Page} page @param {string} verb */
async function rehearse(page, verb) {
  await page.getByRole("button", { name: verb, exact: true }).first().click();
  await page.getByText("Dry run: nothing is changed yet").waitFor();
  return page.getByRole("dialog");
}

/** @param {Page} page @param {string} verb @param {RegExp} outcome */
async function perform(page, verb, outcome) {
  const dialog = await rehearse(page, verb);
  await dialog.getByRole("button", { name: verb }).click();
  await dialog.getByText(outcome).waitFor();
  await page.keyboard.press("Escape");
}

test("a degraded cable is found, drained after a dry run, and shown as drained", () =>
  withRig(async (rig) => {
    const { url, weft } = await rig.worker(["--simulate", "tree-32", "--counter-interval", "1s"]);
    const page = await rig.open(url);
    await page.getByRole("heading", { name: "The fabric is healthy" }).waitFor();
    await weft("sim", "degrade", "leaf-2/6");
    await page
      .getByRole("listitem")
      .filter({ hasText: "Failing link" })
      .getByRole("link", { name: "Open the cable" })
      .click();
    await page.getByRole("heading", { name: /leaf-2\/6/, level: 1 }).waitFor();
    await page.getByRole("img", { name: /Symbol errors per second/ }).waitFor();

    const isDrained = async () => (await weft("health")).includes("drained");
    const dialog = await rehearse(page, "Drain");
    const command = (await dialog.locator("pre").innerText()).split(" ");
    assert.match(await weft(...command.slice(1), "--dry-run"), /: drained/);
    assert.equal(await isDrained(), false);
    await dialog.getByRole("button", { name: "Drain" }).click();
    await dialog.getByText("Applied").waitFor();
    await page.keyboard.press("Escape");
    assert.equal(await isDrained(), true);
    await page.getByText("No route crosses it.").waitFor();
    await perform(page, "Undrain", /Applied/);
    assert.equal(await isDrained(), false);
  }));

test("the keyboard finds a cable on the map, which is pulled there, and a route goes around it", () =>
  withRig(async (rig) => {
    const { url, weft } = await rig.worker(["--simulate", "tree-32"]);
    const page = await rig.open(`${url}/#/map?from=host-0&to=host-31`);
    const uplink = page.getByRole("list", { name: "Hops" }).getByRole("listitem").nth(1).getByRole("link").first();
    const used = await uplink.innerText();
    assert.ok((await weft("trace", "host-0", "host-31")).includes(used));
    await page.keyboard.press("/");
    await page.keyboard.type(used);
    await page.keyboard.press("Enter");
    await perform(page, "Pull", /Done/);
    await page
      .getByRole("region", { name: "Trouble" })
      .getByRole("listitem")
      .filter({ hasText: "missing" })
      .getByText(used)
      .waitFor();
    await eventually(async () => assert.notEqual(await uplink.innerText(), used));

    const pasted = await rig.open(page.url());
    await pasted
      .getByRole("region", { name: "Cable" })
      .getByText(/Missing$/)
      .waitFor();
    await perform(pasted, "Restore", /Done/);
    await page.getByText("Every cable is sound.").waitFor();
  }));

test("a click on the map chooses the switch that is drawn there", () =>
  withRig(async (rig) => {
    const { url, weft } = await rig.worker(["--simulate", "tree-32"]);
    const { guid } = JSON.parse(await weft("--json", "nodes", "leaf-3"))[0];
    const page = await rig.open(`${url}/#/map?select=nodes/${guid}`);
    await page.waitForURL(/view=/);
    await page.goto(page.url().replace(/select=[^&]*/, ""));
    await page.getByRole("region", { name: "Switch" }).waitFor({ state: "detached" });
    await page.getByRole("application").click();
    await page.getByRole("region", { name: "Switch" }).getByRole("link", { name: "leaf-3" }).click();
    await page.getByRole("link", { name: /^Port 1: Sound, to host-12/ }).waitFor();
  }));

test("members are added to a partition and removed, and its holes are named", () =>
  withRig(async (rig) => {
    const { url, weft } = await rig.worker(["--simulate", "tree-32"]);
    await weft("partition", "create", "0x10");
    const { guid } = JSON.parse(await weft("--json", "ports", "host-3"))[0];
    const page = await rig.open(`${url}/#/partition/0x10`);
    await page.getByLabel("Ports").fill(guid);
    await perform(page, "Add", /Applied/);
    await page.getByRole("link", { name: "host-3", exact: true }).waitFor();
    await page.getByText("outsiders can reach members through partition 0x7fff").waitFor();
    await perform(page, "Remove", /Applied/);
    await page.getByText("It has no members.").waitFor();
  }));

test("a failover and a lost worker are shown, and the page carries on by itself", () =>
  withRig(async (rig) => {
    const [etcd, peers, agent] = [await freeAddress(), await freeAddress(), await freeAddress()];
    const urls = ["--listen-client-urls", `http://${etcd}`, "--advertise-client-urls", `http://${etcd}`];
    rig.start([...urls, "--listen-peer-urls", `http://${peers}`], "etcd");
    rig.start(["agent", "--simulate", "tree-32", "--listen", agent]);
    const flags = (/** @type {string} */ name) => [
      "--name",
      name,
      "--etcd",
      `http://${etcd}`,
      "--agent",
      `http://${agent}`,
    ];
    const [first, second] = [await rig.worker(flags("first")), await rig.worker(flags("second"))];
    const page = await rig.open(first.url);
    const banner = page.getByRole("status");
    await perform(page, "Fail over", /second is the master/);
    await banner.getByText("second took over").waitFor();

    first.child.kill("SIGKILL");
    await banner.getByText("Out of date").waitFor();
    assert.equal(await page.locator("main.old").getByText("Switches").count(), 1);
    assert.match(
      (await banner.getByRole("link", { name: "second" }).getAttribute("href")) ?? "",
      new RegExp(second.address),
    );
    await second.weft("drain", "leaf-2/6");
    await rig.worker(flags("first"), { address: first.address });
    await page.getByRole("region", { name: "Problems" }).getByText("Drained", { exact: true }).waitFor();
    await page.locator("main:not(.old)").waitFor();
  }));
