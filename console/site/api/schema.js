// Reads the descriptors that the server gives, so that the page and the API cannot drift apart.

import { Type, decode } from "./protobuf.js";

/** @import { Field, Message, Types } from "./protobuf.js" */
/** @typedef {Types & { calls: Map<string, [request: string, response: string]> }} Schema */

const INT32 = 5;
const REPEATED = 3;

/** @param {string} name @param {number} number @param {number} type @returns {Field} */
const one = (name, number, type) => ({ name, number, type, typeName: "", repeated: false, optional: true });
/** @param {string} name @param {number} number @param {string} typeName @returns {Field} */
const many = (name, number, typeName) => ({ ...one(name, number, Type.MESSAGE), typeName, repeated: true });
const NAME = one("name", 1, Type.STRING);

/** The part of descriptor.proto that is needed. @type {Types} */
const DESCRIPTORS = {
  enums: new Map(),
  messages: new Map(
    Object.entries({
      Set: [many("files", 1, "File")],
      File: [
        one("package", 2, Type.STRING),
        many("messages", 4, "Message"),
        many("enums", 5, "Enum"),
        many("services", 6, "Service"),
      ],
      Message: [NAME, many("fields", 2, "Field")],
      Field: [
        one("number", 3, INT32),
        one("label", 4, INT32),
        one("type", 5, INT32),
        one("typeName", 6, Type.STRING),
        one("oneof", 9, INT32),
        one("name", 10, Type.STRING),
      ],
      Enum: [NAME, many("values", 2, "Value")],
      Value: [NAME, one("number", 2, INT32)],
      Service: [NAME, many("methods", 2, "Method")],
      Method: [NAME, one("request", 2, Type.STRING), one("response", 3, Type.STRING)],
    }),
  ),
};

/** @param {Message} descriptor @returns {Field} */
function field({ name, number, type, typeName = "", label, oneof }) {
  return { name, number, type, typeName, repeated: label === REPEATED, optional: oneof !== undefined };
}

/** Enums' values lose their common prefix: `ROLE_MASTER` is `MASTER`. @param {Uint8Array} bytes */
export function readSchema(bytes) {
  /** @type {Schema} */
  const schema = { messages: new Map(), enums: new Map(), calls: new Map() };
  for (const file of decode(DESCRIPTORS, "Set", bytes).files) {
    for (const { name, fields } of file.messages) schema.messages.set(`.${file.package}.${name}`, fields.map(field));
    for (const { name, values } of file.enums) {
      /** @type {string[]} */
      const names = [];
      for (const value of values) names[value.number ?? 0] = value.name.slice(values[0].name.lastIndexOf("_") + 1);
      schema.enums.set(`.${file.package}.${name}`, names);
    }
    for (const service of file.services) {
      for (const { name, request, response } of service.methods)
        schema.calls.set(`${service.name}/${name}`, [request, response]);
    }
  }
  return schema;
}
