import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { test } from "node:test";

import { withRig } from "./rig.js";

/** @import { Page } from "playwright-core" */

const [ADMIN, READER, TENANT] = ["admin", "reader", "tenant"].map((role) => `the-token-of-the-${role}`);

/** @param {Page} page @param {string} token */
async function signIn(page, token) {
  await page.getByLabel("Token").fill(token);
  await page.keyboard.press("Enter");
}

test("a stranger sees nothing, a reader can do nothing, and a tenant sees only its own", () =>
  withRig(async (rig) => {
    const callers = [
      `admin ops token ${ADMIN}`,
      `reader dash token ${READER}`,
      `tenant acme token ${TENANT} pkeys=0x100-0x1ff ports=0x1`,
    ];
    const { url, weft } = await rig.worker(
      ["--simulate", "tree-32", "--access-file", rig.write("access", callers.join("\n"))],
      { token: ADMIN },
    );
    await weft("partition", "create", "0x100");
    await weft("partition", "create", "0x200");
    const { guid } = JSON.parse(await weft("--json", "nodes", "leaf-3"))[0];
    const page = await rig.open(`${url}/#/cable/${guid}/6`);
    await signIn(page, "a-token-that-nobody-has");
    await page
      .getByRole("alert")
      .getByText(/access file/)
      .waitFor();

    await signIn(page, READER);
    await page.getByRole("heading", { name: /leaf-3\/6/, level: 1 }).waitFor();
    assert.equal(await page.getByRole("main").getByRole("button").count(), 0);
    const refusal = await page.evaluate(async (client) => {
      const { call } = await import(client);
      return call("FabricService/ResetPort", { name: "leaf-3/6" }).catch((/** @type {Error} */ error) => error.message);
    }, "/api/client.js");
    assert.match(refusal, /is a reader/);

    await page.getByRole("button", { name: "Sign out" }).click();
    await signIn(page, TENANT);
    await page.getByRole("link", { name: "0x0100" }).waitFor();
    assert.doesNotMatch(await page.locator("body").innerText(), /0x0200|leaf|Map/);
  }));

test("a description that holds a script is text on every page", () =>
  withRig(async (rig) => {
    const { url, weft } = await rig.worker(["--simulate", "tree-32"]);
    const name = "<script>alert(1)</script><img/src=x>";
    const [host, leaf] = await Promise.all(
      ["host-3", "leaf-0"].map(async (node) => JSON.parse(await weft("--json", "nodes", node))[0].guid),
    );
    await weft("sim", "rename", "host-3", name);
    await weft("sweep", "--full");
    const page = await rig.open(url);
    for (const path of [
      "",
      "history",
      `host/${host}`,
      `switch/${leaf}`,
      `cable/${host}/1`,
      `map?select=nodes/${host}`,
    ]) {
      await page.goto(`${url}/#/${path}`);
      await page.reload();
      await page.getByRole("main").getByText(name).first().waitFor();
      assert.equal(await page.locator("main script, main img").count(), 0, path);
    }
    await assert.rejects(
      page.evaluate(() => (document.body.innerHTML = "<b></b>")),
      /TrustedHTML/,
    );
    rig.faults = rig.faults.filter((fault) => !fault.includes("TrustedHTML"));
  }));

test("another site's page can neither call the API nor frame the console", () =>
  withRig(async (rig) => {
    const { url, weft } = await rig.worker(["--simulate", "tree-32"]);
    const site = createServer((_, response) =>
      response.setHeader("content-type", "text/html").end(`<iframe src="${url}"></iframe>`),
    );
    await once(site.listen(0, "127.0.0.1").unref(), "listening");
    const page = await rig.open(
      `http://127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (site.address()).port}`,
    );
    /** @param {string} target */
    const pause = async (target) => {
      for (const type of ["application/grpc-web+proto", "text/plain"]) {
        await fetch(target, { method: "POST", headers: { "content-type": type }, body: new Uint8Array(5) }).catch(
          () => undefined,
        );
      }
    };
    const isPaused = async () => JSON.parse(await weft("--json", "status")).paused;
    await page.evaluate(pause, `${url}/weft.v1.SubnetService/Pause`);
    assert.equal(await isPaused(), false);
    assert.ok(rig.faults.splice(0).some((fault) => fault.includes("frame-ancestors")));
    await (await rig.open(url)).evaluate(pause, `${url}/weft.v1.SubnetService/Pause`);
    assert.equal(await isPaused(), true);
  }));
