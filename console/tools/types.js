// Prints TypeScript declarations for the descriptor set on the standard input.

import { readFileSync } from "node:fs";

import { Type } from "../site/api/protobuf.js";
import { readSchema } from "../site/api/schema.js";

const schema = readSchema(readFileSync(0));
/** @param {string} name */
const short = (name) => name.split(".").at(-1);
const scalars = {
  [Type.BOOL]: "boolean",
  [Type.STRING]: "string",
  [Type.FIXED64]: "string",
  [Type.BYTES]: "Uint8Array",
};

for (const [name, values] of schema.enums) {
  console.log(`export type ${short(name)} = "${values.filter(Boolean).join('" | "')}";`);
}
for (const [name, fields] of schema.messages) {
  const members = fields.map(({ name, type, typeName, repeated, optional }) => {
    const mark = !repeated && (optional || type === Type.MESSAGE) ? "?" : "";
    return `${name}${mark}: ${short(typeName) || (scalars[type] ?? "number")}${repeated ? "[]" : ""};`;
  });
  console.log(`export interface ${short(name)} { ${members.join(" ")} }`);
}
const calls = [...schema.calls].map(([name, types]) => `"${name}": [${types.map(short)}];`);
console.log(`export interface Calls { ${calls.join(" ")} }`);
console.log("export type Given<T> = T extends (infer E)[] ? Given<E>[] : { [K in keyof T]?: Given<T[K]> };");
