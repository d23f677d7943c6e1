// `setTimeout` and its kin. The Rust side keeps the deadlines.

import { report } from './console.js'
import { now } from './host.js'

/** @type {Map<number, () => unknown>} */
const timers = new Map()
let count = 0

/** @param {boolean} repeats */
const setter = (repeats) => (/** @type {Function} */ callback, delay = 0, /** @type {unknown[]} */ ...args) => {
  const id = ++count
  const set = () => now('setTimer', { id, delay: Math.min(Math.max(Math.ceil(delay) || 0, Number(repeats)), 2 ** 31) })
  timers.set(id, () => (repeats ? set() : timers.delete(id), callback(...args)))
  set()
  return id
}

/** @param {number} id */
const clear = (id) => void (timers.delete(id) && now('clearTimer', { id }))

/** @type {(id: number, isWanted: boolean) => void} */
export function fire(id, isWanted) {
  try {
    if (isWanted) timers.get(id)?.()
    else timers.delete(id)
  } catch (error) {
    report(error)
  }
}

Object.assign(globalThis, { setTimeout: setter(false), setInterval: setter(true), clearTimeout: clear, clearInterval: clear })
