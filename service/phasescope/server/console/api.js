// Talking to the server.

import { $, fill, h } from "./dom.js";

export const labels = await (await fetch("console/labels")).json();

function askForToken() {
  const dialog = $("#token-dialog");
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      const input = dialog.querySelector("input");
      if (dialog.returnValue) localStorage.token = input.value.trim();
      input.value = "";
      resolve(Boolean(dialog.returnValue));
    };
  });
}

/** Throws an Error with the server's own words. Asks for the token when it is missing or wrong. */
export async function call(method, path, body, headers = {}) {
  const url = new URL(`api/v1/${path}`, document.baseURI);
  if (method !== "GET") {
    if (localStorage.token) headers.Authorization = `Bearer ${localStorage.token}`;
    if ($("#operator").value.trim()) url.searchParams.set("operator", $("#operator").value.trim());
  }
  const content = body instanceof FormData ? body : JSON.stringify(body);
  const reply = await fetch(url, { method, headers, body: content }).catch(() => {
    throw new Error("The server cannot be reached.");
  });
  if (reply.status === 401 && (await askForToken())) return call(method, path, body, headers);
  const answer = await reply.json().catch(() => null);
  if (!reply.ok) throw new Error(answer?.detail ?? `The server answered ${reply.status}.`);
  return answer;
}

export const get = (path) => call("GET", path);
export const once = () => ({
  "Idempotency-Key": crypto.getRandomValues(new Uint32Array(4)).join("-"),
});

export function refuse(message) {
  const close = h("button", { onclick: () => refuse(null) }, "Close");
  fill($("#refusal"), message, close).hidden = !message;
}

/** An event handler that shows why its action was refused, and ignores a double click. */
export function action(work) {
  let busy = false;
  return async (event) => {
    event?.preventDefault();
    if (busy) return;
    busy = true;
    refuse(null);
    try {
      await work(event);
    } catch (error) {
      refuse(error.message);
    } finally {
      busy = false;
    }
  };
}

export function button(text, method, path) {
  return h("button", { onclick: action(() => call(method, path)) }, text);
}
