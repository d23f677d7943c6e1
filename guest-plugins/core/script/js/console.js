// `console`, which writes to the runtime's log, and errors as text.

import { now } from './host.js'

/** A stack frame in the engine's own modules, which all have names like `./main.js`. */
const OWN_FRAME = /[( ]\.\/\w+\.js:|\(native\)|<null>/
const MAX_FRAMES = 5

/** @param {unknown} error */
export function describe(error) {
  if (!(error instanceof Error)) return show(error)
  const frames = (error.stack ?? '').split('\n').filter((frame) => frame && !OWN_FRAME.test(frame))
  return [String(error), ...frames.slice(0, MAX_FRAMES).map((frame) => `  ${frame.trim()}`)].join('\n')
}

/** @type {(value: unknown) => string} */
function show(value) {
  if (value instanceof Error) return describe(value)
  if (typeof value !== 'object' || value === null) return String(value)
  try {
    return JSON.stringify(value, (_, part) => (part instanceof Map || part instanceof Set ? [...part] : part))
  } catch {
    return Object.prototype.toString.call(value)
  }
}

/** @param {string} level */
const at = (level) => (/** @type {unknown[]} */ ...values) => void now('log', { level, message: values.map(show).join(' ') })

/** For an error that nothing has caught. */
export const report = (/** @type {unknown} */ error) => at('error')('uncaught', error)

Object.assign(globalThis, { console: { log: at('info'), info: at('info'), debug: at('debug'), warn: at('warn'), error: at('error') } })
