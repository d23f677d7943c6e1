// `ctx`, for scripts and for compiled plugins alike. It hides handler numbers and JSON.

/** @import { Context, Dispose, Listener, ListenOptions, Plugin } from './cordis.js' */

/** @typedef {{ dispose(): Promise<void> }} Effect */
/** @typedef {(input: string) => Promise<string>} Rest */

/**
 * The kernel's functions, with a handler's number wherever they take a callback.
 * @typedef {object} Host
 * @property {() => Iterable<number>} released
 * @property {(event: string, handler: number, options: { priority: number, once: boolean, realm?: string }) => Effect} on
 * @property {(label: string, handler: number) => Effect} defer
 * @property {(event: string, payload: string) => Promise<void>} emit
 * @property {(event: string, payload: string) => Promise<void>} parallel
 * @property {(event: string, payload: string) => Promise<string | undefined | null>} serial
 * @property {(event: string, payload: string, last: number | undefined) => Promise<string>} waterfall
 * @property {(tool: { name: string, description: string, parameters: string, safe: boolean, realm?: string }, handler: number) => Promise<Effect>} tool
 * @property {(name: string, order: number, text: string, realm: string | undefined) => Promise<Effect>} section
 * @property {Context['realms']} realms
 * @property {Context['log']} log
 */

/** Well under the default of `limits.calls`. */
const AT_ONCE = 32

/** Half of a surrogate pair is not text, and nothing outside JavaScript could read it. */
const LONE_SURROGATE = /[\ud800-\udfff]/gu

/** @param {unknown} value */
export function encode(value) {
  const json = JSON.stringify(value) ?? 'null'
  if (!json.includes('\\ud')) return json
  return JSON.stringify(value, (_, part) => (typeof part === 'string' ? part.replace(LONE_SURROGATE, '\ufffd') : part))
}

/** @param {Plugin<any, any>} plugin */
export function manifestOf({ description, Config: config, grants, limits, skippable }) {
  return { description, config, grants, limits, skippable }
}

/** @param {Host} host */
export function createContext(host) {
  /** @type {Map<number, Listener>} */
  const handlers = new Map()
  let count = 0
  /**
   * The registrations that are on their way. Whichever call is next to return waits for them.
   * @type {Promise<unknown>[]}
   */
  const arriving = []

  /** @param {Listener} handler */
  function number(handler) {
    for (const released of host.released()) handlers.delete(released)
    handlers.set(++count, handler)
    return count
  }

  /** @type {<T>(work: Promise<T>) => Promise<T>} */
  function track(work) {
    arriving.push(work)
    work.catch(() => {})
    return work
  }

  let inFlight = 0
  /** @type {(() => void)[]} */
  const waiting = []

  /**
   * Runs `send` now, or in its turn. Nobody awaits these calls, so a loop could make any number.
   * @type {<T>(send: () => Promise<T>) => Promise<T>}
   */
  async function paced(send) {
    if (inFlight < AT_ONCE) inFlight++
    else await new Promise((resolve) => waiting.push(() => resolve(null)))
    try {
      return await send()
    } finally {
      const next = waiting.shift()
      if (next) next()
      else inFlight--
    }
  }

  /** @type {(effect: Effect | Promise<Effect>) => Dispose} */
  function disposer(effect) {
    if (effect instanceof Promise) track(effect)
    return () => track(Promise.resolve(effect).then((effect) => paced(async () => effect.dispose())))
  }

  /** @type {(event: string, listener: Listener, options?: ListenOptions) => Dispose} */
  function on(event, listener, { priority, prepend, once = false, realm } = {}) {
    return disposer(host.on(event, number(listener), { priority: priority ?? Number(!!prepend), once, realm }))
  }

  /** @type {Context} */
  const ctx = {
    tools: {
      register(tool) {
        const { name, description = '', parameters = { type: 'object', properties: {} }, safe = false, realm } = tool
        if (typeof name !== 'string' || typeof tool.execute !== 'function') {
          throw new TypeError('a tool needs a `name` and an `execute` function')
        }
        const body = number(async (args) => (await tool.execute(args)) ?? '')
        const offer = { name, description, parameters: encode(parameters), safe, realm }
        return disposer(paced(() => host.tool(offer, body)))
      },
    },
    prompt: {
      section({ name, text, order = 50, realm }) {
        if (typeof name !== 'string' || typeof text !== 'string') {
          throw new TypeError('a section is written as { name, text }')
        }
        return disposer(paced(() => host.section(name, order, text, realm)))
      },
    },
    on,
    once: (event, listener, options) => on(event, listener, { ...options, once: true }),
    emit(event, payload) {
      const json = encode(payload)
      return track(paced(() => host.emit(event, json)))
    },
    parallel: (event, payload) => host.parallel(event, encode(payload)),
    async serial(event, payload) {
      const answer = await host.serial(event, encode(payload))
      return answer ? JSON.parse(answer) : undefined
    },
    async waterfall(event, payload, last) {
      return JSON.parse(await host.waterfall(event, encode(payload), last && number(last)))
    },
    effect(start, label = 'effect') {
      const cleanup = start()
      return typeof cleanup === 'function' ? disposer(host.defer(label, number(async () => void (await cleanup())))) : async () => {}
    },
    realms: host.realms,
    log: host.log,
  }

  /** @type {(work: () => unknown) => Promise<string>} */
  async function serve(work) {
    const result = await work()
    while (arriving.length > 0) await Promise.all(arriving.splice(0))
    return encode(result)
  }

  return {
    ctx,
    /** @type {(plugin: Plugin<any, any>, config: string) => Promise<string>} */
    apply: (plugin, config) => serve(async () => void (await plugin.apply(ctx, JSON.parse(config)))),
    /** @type {(handler: number, input: string, rest?: Rest) => Promise<string>} */
    handle: (handler, input, rest) =>
      serve(() => {
        const payload = JSON.parse(input)
        const next = async (passed = payload) => {
          if (!rest) throw new Error('there is no `next`, as this event is not a waterfall')
          return JSON.parse(await rest(encode(passed)))
        }
        return handlers.get(handler)?.(payload, next)
      }),
  }
}
