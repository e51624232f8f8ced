import { hasToken, setToken } from "../api/client.js";
import { live } from "../model/live.js";
import { h } from "../view/dom.js";
import { card, empty, failure, form } from "../view/parts.js";

/** Loading the page again leaves nothing of what the last caller saw. @param {string} token */
function continueWith(token) {
  setToken(token);
  if (location.hash === "#/sign-in") location.hash = "#/";
  location.reload();
}

export const signOut = () => continueWith("");

export function signInPage() {
  document.title = "Sign in · Weft";
  const input = h("input", {
    name: "token",
    type: "password",
    required: true,
    pattern: "\\s*[!-~]+\\s*",
    autofocus: true,
    autocomplete: "current-password",
  });
  return h(
    "div",
    { class: "narrow" },
    card(
      "Sign in",
      hasToken() && live.refusal && failure(live.refusal),
      form(
        ({ token }) => continueWith(token),
        h("label", {}, h("span", {}, "Token"), input),
        h("button", { class: "primary" }, "Sign in"),
      ),
      empty(
        "Give a token from the server's access file. It is kept for this tab only. To use a certificate instead, import it into the browser and load this page again.",
      ),
    ),
  );
}
