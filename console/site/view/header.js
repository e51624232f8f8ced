// The bar at the top.

import { hasToken } from "../api/client.js";
import { SEVERITIES, severity } from "../model/health.js";
import { live } from "../model/live.js";
import { signOut } from "../pages/sign-in.js";
import { h } from "./dom.js";
import { address, place } from "./links.js";
import { openSearch } from "./search.js";

const THEME = "weft-theme";

export function applyTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  document.documentElement.dataset.theme = localStorage.getItem(THEME) ?? system;
  live.dispatchEvent(new Event("theme"));
}

function switchTheme() {
  localStorage.setItem(THEME, document.documentElement.dataset.theme === "dark" ? "light" : "dark");
  applyTheme();
}

export function header() {
  const [{ caller, report }, seesFabric] = [live, live.may("MapService/GetMap")];
  const worst = SEVERITIES.find((level) => report.problems.some((problem) => severity(problem) === level));
  const problems = worst && h("span", { class: `count ${worst}`, title: "Problems" }, report.problems.length);
  /** @param {string} page @param {import("./dom.js").Child[]} label */
  const tab = (page, ...label) =>
    h("a", { href: address([page]), "aria-current": place().path[0] === page && "page" }, ...label);
  const tabs = [
    seesFabric && [tab("", "Overview", problems), tab("map", "Map")],
    tab("partitions", "Partitions"),
    tab("history", "History"),
  ];
  return [
    h("a", { class: "brand", href: "#/" }, h("img", { src: "icon.svg", alt: "" }), "Weft"),
    h("nav", {}, ...(caller ? tabs : [])),
    h(
      "div",
      { class: "tools" },
      seesFabric && h("button", { class: "find", onclick: openSearch }, "Search", h("kbd", {}, "/")),
      h("button", { onclick: switchTheme, "aria-label": "Switch between light and dark" }, "◐"),
      caller && h("small", {}, `${caller.name} · ${caller.role}`),
      hasToken() && h("button", { onclick: signOut }, "Sign out"),
      !hasToken() && caller?.role === "reader" && h("a", { class: "button", href: "#/sign-in" }, "Sign in"),
    ),
  ];
}
