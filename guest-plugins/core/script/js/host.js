// The way to the Rust side. A request is one JSON object, with bytes beside it where it has any.

/**
 * @typedef {{ json: string, bytes?: Uint8Array }} Reply
 * @typedef {object} Native
 * @property {(request: string, bytes?: Uint8Array) => Reply} now
 * @property {(ticket: number, request: string, bytes?: Uint8Array) => void} later
 */

import { encode } from './context.js'

const scope = /** @type {{ native?: Native }} */ (globalThis)
const native = /** @type {Native} */ (scope.native)
delete scope.native

/** @type {Map<number, { resolve(value: any): void, reject(error: Error): void, error: Error }>} */
const waiting = new Map()
let tickets = 0

/** @param {Reply} reply */
const read = ({ json, bytes }) => (bytes ? { ...JSON.parse(json), bytes } : JSON.parse(json))

/** @type {(op: string, fields?: object, bytes?: Uint8Array) => any} */
export const now = (op, fields = {}, bytes) => read(native.now(encode({ [op]: fields }), bytes))

/** @type {(op: string, fields: object, bytes?: Uint8Array) => Promise<any>} */
export function later(op, fields, bytes) {
  // Made here, so that its stack leads to the script's line.
  const error = new Error()
  return new Promise((resolve, reject) => {
    native.later(++tickets, encode({ [op]: fields }), bytes)
    waiting.set(tickets, { resolve, reject, error })
  })
}

/** @type {(ticket: number, reply: Reply | string) => void} */
export function complete(ticket, reply) {
  const waiter = waiting.get(ticket)
  waiting.delete(ticket)
  if (typeof reply === 'string') waiter?.reject(Object.assign(waiter.error, { message: reply }))
  else waiter?.resolve(read(reply))
}
