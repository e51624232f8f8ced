// Protocol Buffers, as far as Weft's API uses them. A fixed64 is a GUID, and so is given as text.

/** @typedef {{ name: string, number: number, type: number, typeName: string, repeated: boolean, optional: boolean }} Field */
/** @typedef {{ messages: Map<string, Field[]>, enums: Map<string, string[]> }} Types */
/** @typedef {Record<string, any>} Message */

export const Type = { DOUBLE: 1, FLOAT: 2, FIXED64: 6, BOOL: 8, STRING: 9, MESSAGE: 11, BYTES: 12, ENUM: 14 };
const Wire = { VARINT: 0, EIGHT_BYTES: 1, DELIMITED: 2, FOUR_BYTES: 5 };
const [decoder, encoder] = [new TextDecoder(), new TextEncoder()];

class Reader {
  /** @param {Types} types @param {Uint8Array} bytes */
  constructor(types, bytes) {
    this.types = types;
    this.bytes = bytes;
    this.view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
    this.offset = 0;
  }

  varint() {
    for (let value = 0, weight = 1; ; weight *= 128) {
      const byte = this.view.getUint8(this.offset++);
      value += (byte & 127) * weight;
      if (byte < 128) return value;
    }
  }

  /** Returns where the skipped bytes start. @param {number} count */
  skip(count) {
    return (this.offset += count) - count;
  }

  /** @param {Field} field @returns {unknown} */
  value(field) {
    switch (field.type) {
      case Type.DOUBLE:
        return this.view.getFloat64(this.skip(8), true);
      case Type.FLOAT:
        return this.view.getFloat32(this.skip(4), true);
      case Type.FIXED64:
        return `0x${this.view.getBigUint64(this.skip(8), true).toString(16).padStart(16, "0")}`;
      case Type.BOOL:
        return this.varint() !== 0;
      case Type.STRING:
        return decoder.decode(this.bytes.subarray(this.skip(this.varint()), this.offset));
      case Type.BYTES:
        return this.bytes.subarray(this.skip(this.varint()), this.offset);
      case Type.MESSAGE:
        return this.message(field.typeName, this.varint());
      case Type.ENUM:
        return this.types.enums.get(field.typeName)?.[this.varint()] ?? "UNSPECIFIED";
      default:
        return this.varint();
    }
  }

  /** @param {string} name @param {number} length */
  message(name, length) {
    const [fields, end] = [this.types.messages.get(name) ?? [], this.offset + length];
    /** @type {Message} */
    const message = {};
    for (const field of fields) message[field.name] = absent(field);
    while (this.offset < end) {
      const tag = this.varint();
      const [field, wire] = [fields.find(({ number }) => number === tag >>> 3), tag & 7];
      if (!field) {
        if (wire === Wire.VARINT) this.varint();
        else this.skip(wire === Wire.DELIMITED ? this.varint() : wire === Wire.EIGHT_BYTES ? 8 : 4);
      } else if (!field.repeated) {
        message[field.name] = this.value(field);
      } else if (wire === Wire.DELIMITED && !isDelimited(field)) {
        for (const last = this.varint() + this.offset; this.offset < last;) message[field.name].push(this.value(field));
      } else {
        message[field.name].push(this.value(field));
      }
    }
    return message;
  }
}

/** @param {Field} field */
function isDelimited({ type }) {
  return type === Type.STRING || type === Type.BYTES || type === Type.MESSAGE;
}

/** @param {Field} field */
function absent({ repeated, optional, type }) {
  if (repeated) return [];
  if (optional || type === Type.MESSAGE || type === Type.BYTES) return undefined;
  if (type === Type.ENUM) return "UNSPECIFIED";
  if (type === Type.FIXED64) return "0x0000000000000000";
  return type === Type.STRING ? "" : type === Type.BOOL ? false : 0;
}

/** @param {Types} types @param {string} name @param {Uint8Array} bytes */
export function decode(types, name, bytes) {
  return new Reader(types, bytes).message(name, bytes.length);
}

/** @param {number} value @returns {number[]} */
function varint(value) {
  return value < 128 ? [value] : [(value % 128) + 128, ...varint(Math.floor(value / 128))];
}

/** Requests hold only text, messages, enums, truth values and counts.
 * @param {Types} types @param {string} name @param {Message} message @returns {number[]} */
export function encode(types, name, message) {
  return (types.messages.get(name) ?? []).flatMap((field) =>
    [message[field.name] ?? []].flat().flatMap((value) => {
      if (!isDelimited(field)) {
        const number = field.type === Type.ENUM ? (types.enums.get(field.typeName)?.indexOf(value) ?? 0) : +value;
        return [...varint(field.number * 8 + Wire.VARINT), ...varint(number)];
      }
      const bytes = field.type === Type.MESSAGE ? encode(types, field.typeName, value) : encoder.encode(value);
      return [...varint(field.number * 8 + Wire.DELIMITED), ...varint(bytes.length), ...bytes];
    }),
  );
}
