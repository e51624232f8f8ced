// Calls the API by gRPC-Web.

import { decode, encode } from "./protobuf.js";
import { readSchema } from "./schema.js";

/** @import { Calls, Given } from "#api" */
/** @import { Schema } from "./schema.js" */

export const Code = { NOT_FOUND: 5, FAILED_PRECONDITION: 9, UNAVAILABLE: 14, UNAUTHENTICATED: 16 };
const TRAILERS = 128;
/** Kept for this tab only. The browser adds it to no request by itself, so no other site can use it. */
const TOKEN = "weft-token";

export class CallError extends Error {
  /** @param {number} code @param {string} message */
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

/** @param {unknown} error @param {number} code */
export const hasCode = (error, code) => error instanceof CallError && error.code === code;
/** @param {unknown} error */
export const cause = (error) => (error instanceof Error ? error.message : String(error));
export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;

/** @param {string} token Empty to sign out. */
export function setToken(token) {
  if (token) sessionStorage.setItem(TOKEN, token);
  else sessionStorage.removeItem(TOKEN);
}

/** @type {Schema | undefined} */
let schema;

/** @param {string} path @param {RequestInit} options @param {number} seconds */
async function exchange(path, options, seconds) {
  try {
    const response = await fetch(path, { ...options, signal: AbortSignal.timeout(seconds * 1000) });
    return { response, body: new Uint8Array(await response.arrayBuffer()) };
  } catch {
    throw new CallError(Code.UNAVAILABLE, "the worker does not answer");
  }
}

/** Every message of a stream that ends by itself.
 * @template {keyof Calls} Name
 * @param {Name} name @param {Given<Calls[Name][0]>} request @returns {Promise<Calls[Name][1][]>} */
export async function collect(name, request, seconds = 20) {
  if (!schema) {
    const { response, body } = await exchange("descriptors.bin", {}, seconds);
    if (!response.ok) throw new CallError(Code.UNAVAILABLE, `the server answers ${response.status}`);
    schema = readSchema(body);
  }
  const [requestType = "", responseType = ""] = schema.calls.get(name) ?? [];
  const frame = Uint8Array.from([0, 0, 0, 0, 0, ...encode(schema, requestType, request)]);
  new DataView(frame.buffer).setUint32(1, frame.length - 5);
  const token = sessionStorage.getItem(TOKEN);
  const headers = { "content-type": "application/grpc-web+proto", ...(token && { authorization: `Bearer ${token}` }) };
  const { response, body } = await exchange(`weft.v1.${name}`, { method: "POST", headers, body: frame }, seconds);

  const [trailers, messages, view] = [new Map(response.headers), /** @type {any[]} */ ([]), new DataView(body.buffer)];
  for (let offset = 0; response.ok && offset < body.length;) {
    const [flags, start] = [view.getUint8(offset), offset + 5];
    offset = start + view.getUint32(offset + 1);
    const bytes = body.subarray(start, offset);
    if (flags !== TRAILERS) messages.push(decode(schema, responseType, bytes));
    else
      for (const [, key, value] of new TextDecoder().decode(bytes).matchAll(/^(.*?): *(.*)$/gm))
        trailers.set(key, value);
  }
  const code = Number(trailers.get("grpc-status") ?? Code.UNAVAILABLE);
  if (code === 0) return messages;
  throw new CallError(
    code,
    decodeURIComponent(trailers.get("grpc-message") ?? `the server answers ${response.status}`),
  );
}

/** @template {keyof Calls} Name @param {Name} name @param {Given<Calls[Name][0]>} request */
export async function call(name, request, seconds = 20) {
  return (await collect(name, request, seconds))[0];
}

/** @template {{ nextPageToken: string }} Page @param {(pageToken: string) => Promise<Page>} get */
export async function allPages(get) {
  const pages = [await get("")];
  for (let token; (token = pages.at(-1)?.nextPageToken);) pages.push(await get(token));
  return pages;
}
