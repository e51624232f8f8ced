// Real processes, and a real browser in front of them.

import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";

import { chromium } from "playwright-core";

const WEFT = process.env.WEFT ?? join(import.meta.dirname, "../../target/debug/weft");
const PATIENCE_MS = 90_000;

// Below the ports that the kernel gives to any socket, which could take one before its server has started.
let nextPort = 10_000 + ((process.pid * 251) % 20_000);

export async function freeAddress() {
  for (;;) {
    const port = nextPort++;
    const server = createServer().listen(port, "127.0.0.1");
    if (await once(server, "listening").catch(() => false)) {
      await once(server.close(), "close");
      return `127.0.0.1:${port}`;
    }
  }
}

/** Tries until it does not throw. @template T @param {() => Promise<T>} attempt @returns {Promise<T>} */
export async function eventually(attempt) {
  for (const start = Date.now(); ; await sleep(100)) {
    try {
      return await attempt();
    } catch (error) {
      if (Date.now() - start > PATIENCE_MS) throw error;
    }
  }
}

/** Owns all that one test starts. */
export class Rig {
  folder = mkdtempSync(join(tmpdir(), "weft-console-"));
  /** What pages have thrown, and what their content security policy has refused. @type {string[]} */
  faults = [];
  /** @type {import("node:child_process").ChildProcess[]} */ #children = [];
  /** @type {import("playwright-core").Browser | undefined} */ #browser;

  /** @param {string} name @param {string} text */
  write(name, text) {
    writeFileSync(join(this.folder, name), text, { mode: 0o600 });
    return join(this.folder, name);
  }

  /** @param {string[]} words */
  start(words, program = WEFT) {
    const child = spawn(program, words, { cwd: this.folder, stdio: "ignore" });
    this.#children.push(child);
    return child;
  }

  /** Returns once the worker has a fabric. @param {string[]} flags @param {{ address?: string, token?: string }} given */
  async worker(flags, given = {}) {
    const address = given.address ?? (await freeAddress());
    const [child, url] = [this.start(["serve", "--listen", address, ...flags]), `http://${address}`];
    const caller = given.token ? ["--token-file", this.write("token", given.token)] : [];
    const weft = async (/** @type {string[]} */ ...words) =>
      (await promisify(execFile)(WEFT, ["--server", url, ...caller, ...words], { maxBuffer: Infinity })).stdout;
    await eventually(() => weft("status", "--wait"));
    return { child, address, url, weft };
  }

  /** @param {string} url @param {import("playwright-core").BrowserContextOptions} options */
  async open(url, options = {}) {
    this.#browser ??= await chromium.launch({
      executablePath: process.env.CHROMIUM ?? "/usr/bin/chromium",
      args: ["--no-proxy-server"],
    });
    const page = await this.#browser.newPage({ viewport: { width: 1360, height: 800 }, ...options });
    page.setDefaultTimeout(PATIENCE_MS);
    page.on("pageerror", (error) => this.faults.push(String(error.stack)));
    page.on(
      "console",
      (message) => /Content Security Policy|Trusted/.test(message.text()) && this.faults.push(message.text()),
    );
    await page.goto(url);
    return page;
  }

  async stop() {
    await this.#browser?.close();
    const running = this.#children.filter((child) => child.exitCode === null && child.signalCode === null);
    await Promise.all(running.map((child) => child.kill("SIGKILL") && once(child, "exit")));
    rmSync(this.folder, { recursive: true });
  }
}

/** Fails too if a page has thrown. @param {(rig: Rig) => Promise<void>} play */
export async function withRig(play) {
  const rig = new Rig();
  try {
    await play(rig);
  } finally {
    await rig.stop();
    for (const fault of rig.faults) console.error(fault);
  }
  if (rig.faults.length > 0) throw new Error(rig.faults[0]);
}
