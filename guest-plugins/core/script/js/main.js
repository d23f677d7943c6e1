// Runs one script. The Rust side calls what this exports.

/** @import { Script, ScriptContext } from './cordis.js' */

import { createContext, encode, manifestOf } from './context.js'
import { describe, report } from './console.js'
import { later, now } from './host.js'
import './web.js'

export { complete } from './host.js'
export { describe } from './console.js'
export { fire } from './timers.js'

/** @type {Record<string, string>} */
const SERVICES = { tools: 'cordis:harness/tool-registry', prompt: 'cordis:harness/prompt', shell: 'cordis:harness/shell' }

/** @param {number} handler */
const effectOf = (handler) => ({ dispose: () => later('dispose', { handler }) })
/** Sections have no callback, so they are numbered downwards, apart from those. */
let sections = 0

const context = createContext({
  released: () => now('released'),
  on: (event, handler, options) => (now('on', { event, handler, ...options }), effectOf(handler)),
  defer: (label, handler) => (now('defer', { label, handler }), effectOf(handler)),
  emit: (event, payload) => later('emit', { event, payload }),
  parallel: (event, payload) => later('parallel', { event, payload }),
  serial: (event, payload) => later('serial', { event, payload }),
  waterfall: (event, payload, last) => later('waterfall', { event, payload, last }),
  tool: (tool, handler) => later('tool', { ...tool, handler }).then(() => effectOf(handler)),
  section(name, order, text, realm) {
    const handler = --sections
    return later('section', { name, order, text, realm, handler }).then(() => effectOf(handler))
  },
  realms: () => now('realms'),
  log: (level, message) => now('log', { level, message }),
})

/** @type {Pick<ScriptContext, 'fs' | 'env' | 'shell'>} */
const more = {
  fs: {
    readFile: (path) => later('readFile', { path }),
    writeFile: (path, text) => later('writeFile', { path, text }),
    readdir: (path) => later('readdir', { path }),
  },
  env: (name) => now('env', { name }) ?? undefined,
  shell: { run: (command, options) => later('shell', { command, ...options }) },
}
Object.assign(context.ctx, more)

/** @type {(module: any) => Script} */
function scriptOf(module) {
  const script = typeof module.default === 'function' ? { ...module, apply: module.default } : (module.default ?? module)
  if (typeof script.apply !== 'function') throw 'it exports no `apply`. Write: export function apply(ctx, config) { … }'
  return script
}

/** @param {unknown} module */
export function manifest(module) {
  const script = scriptOf(module)
  const inject = script.inject ?? []
  if (!Array.isArray(inject)) throw "`inject` must be a list, such as ['tools']"
  const named = inject.map((name) => {
    if (!Object.hasOwn(SERVICES, name) && !name.includes(':')) {
      throw `there is no service \`${name}\`. \`inject\` takes ${Object.keys(SERVICES).join(', ')} or a service's full name`
    }
    return SERVICES[name] ?? name
  })
  const optional = Object.values(SERVICES).filter((name) => !named.includes(name))
  return encode({ ...manifestOf(script), inject: named, optional, ifGranted: optional.filter((name) => name !== SERVICES.tools) })
}

/** @type {(task: number, work: () => Promise<string>) => Promise<void>} */
async function settle(task, work) {
  try {
    now('settle', { task, result: { Ok: await work() } })
  } catch (error) {
    now('settle', { task, result: { Err: describe(error) } })
  }
}

/** @type {(task: number, module: unknown, config: string) => void} */
export const apply = (task, module, config) => void settle(task, () => context.apply(scriptOf(module), config))

/** @type {(task: number, handler: number, input: string, hasNext: boolean) => void} */
export function handle(task, handler, input, hasNext) {
  settle(task, () => context.handle(handler, input, hasNext ? (input) => later('next', { task, input }) : undefined))
}

/** @type {Map<unknown, unknown>} */
const unhandled = new Map()

/** @type {(promise: unknown, reason: unknown, isHandled: boolean) => void} */
export const rejected = (promise, reason, isHandled) => void (isHandled ? unhandled.delete(promise) : unhandled.set(promise, reason))

/** Called when no job is left, so nothing can still handle them. */
export function rest() {
  unhandled.forEach(report)
  unhandled.clear()
}
