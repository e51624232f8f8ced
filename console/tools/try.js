// Serves a simulated fabric with a few faults, until it is interrupted.

import { once } from "node:events";

import { withRig } from "../tests/rig.js";
import { troubledFabric } from "./faults.js";

await withRig(async (rig) => {
  const { url } = await troubledFabric(rig, process.argv[2]);
  console.log(`The console is at ${url}/ (Ctrl-C ends it)`);
  await Promise.race([once(process, "SIGINT"), once(process, "SIGTERM")]);
});
