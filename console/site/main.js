// Shows the page that the address names, and keeps it current.

import { MapPage } from "./map/page.js";
import { live } from "./model/live.js";
import { cablePage } from "./pages/cable.js";
import { historyPage } from "./pages/history.js";
import { hostPage } from "./pages/host.js";
import { overviewPage } from "./pages/overview.js";
import { partitionPage, partitionsPage } from "./pages/partitions.js";
import { signInPage } from "./pages/sign-in.js";
import { switchPage } from "./pages/switch.js";
import { banner } from "./view/banner.js";
import { update } from "./view/dom.js";
import { applyTheme, header } from "./view/header.js";
import { place } from "./view/links.js";
import { empty, failure } from "./view/parts.js";
import { openSearch } from "./view/search.js";

/** @typedef {(path: string[], query: import("./view/links.js").Query) => Promise<import("./view/dom.js").Child>} Page */

/** @type {Map<string, Page>} */
const FOR_ALL = new Map(
  Object.entries({
    partitions: partitionsPage,
    partition: partitionPage,
    history: historyPage,
    "sign-in": async () => signInPage(),
  }),
);
/** @type {Map<string, Page>} */
const OF_THE_FABRIC = new Map(
  Object.entries({ "": overviewPage, switch: switchPage, host: hostPage, cable: cablePage }),
);

const [top, notices, main] = ["header", "banner", "main"].map(
  (id) => /** @type {HTMLElement} */ (document.getElementById(id)),
);
/** @type {MapPage | undefined} */
let map;
/** The address that `main` shows, and the one that is being loaded. @type {(string | undefined)[]} */
let [shown, loading] = [];
let isOutdated = false;

async function show() {
  const [{ path, query }, hash, seesFabric] = [place(), location.hash, live.may("MapService/GetMap")];
  if (!live.seenAt || live.refusal) return;
  if (path[0] === "map" && seesFabric) {
    map ??= new MapPage();
    if (!map.element.isConnected) main.replaceChildren(map.element);
    shown = hash;
    return map.show(query);
  }
  isOutdated = loading === hash;
  if (isOutdated) return;
  loading = hash;
  if (shown !== hash) main.setAttribute("aria-busy", "true");
  const page = FOR_ALL.get(path[0]) ?? (seesFabric ? OF_THE_FABRIC.get(path[0]) : partitionsPage);
  const content = page
    ? await page(path.slice(1), query).catch(failure)
    : empty("There is no such page. Press `/` to search.");
  if (loading === hash) loading = undefined;
  if (!loading) main.removeAttribute("aria-busy");
  // Without contact, old data is worth more than the same error in every card.
  if (location.hash !== hash || (shown === hash && live.blindness)) return;
  if (shown !== hash) {
    main.replaceChildren();
    main.focus();
    scrollTo(0, 0);
  }
  shown = hash;
  update(main, content);
  if (isOutdated) void show();
}

function showFrame() {
  update(top, header());
  update(notices, banner());
  main.classList.toggle("old", live.blindness !== "" && !live.refusal);
  if (live.refusal) main.replaceChildren(signInPage());
}

live.addEventListener("contact", showFrame);
live.addEventListener("change", show);
addEventListener("hashchange", () => {
  showFrame();
  void show();
});
addEventListener("keydown", (event) => {
  const isTyping = event.target instanceof HTMLInputElement || document.querySelector("dialog");
  const isShortcut = event.key === "/" || (event.key === "k" && (event.ctrlKey || event.metaKey));
  if (isTyping || !isShortcut || !live.may("MapService/GetMap")) return;
  event.preventDefault();
  openSearch();
});
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", applyTheme);
applyTheme();
showFrame();
void live.run();
