// Makes a plugin's module the `plugin` export of a component that jco builds.

import { register } from 'cordis:harness/tool-registry@0.1.0'
import { realms } from 'cordis:kernel/context@0.1.0'
import { current, type Effect, type Scope } from 'cordis:kernel/effects@0.1.0'
import * as events from 'cordis:kernel/events@0.1.0'
import { write } from 'cordis:kernel/log@0.1.0'
import { Callback } from 'cordis:kernel/types@0.1.0'

import { createContext, encode, manifestOf } from './context.js'
import type { Plugin } from './cordis.js'

export type * from './cordis.js'

/** The services that a plugin has only if its world imports them. */
export interface Services {
  /** The module `cordis:harness/prompt@0.1.0`, for `ctx.prompt`. */
  prompt?: { section(owner: Scope, name: string, order: number, text: string, realm: string | undefined): Promise<Effect> }
}

/** An import throws the kernel's `error`, or a list of them. */
function describe(thrown: any): string {
  const error = thrown?.payload ?? thrown
  if (Array.isArray(error)) return error.map(describe).join('; ')
  return typeof error?.tag === 'string' ? (error.val ?? error.tag) : String(error)
}

async function failing<T>(work: () => Promise<T>): Promise<T> {
  try {
    return await work()
  } catch (thrown) {
    throw { tag: 'failed', val: describe(thrown) }
  }
}

/** Export what this returns as `plugin`. */
export function definePlugin<Config>(plugin: Plugin<Config>, { prompt }: Services = {}) {
  let own: Scope | undefined
  const scope = () => (own ??= current())
  const { apply, handle } = createContext({
    released: () => Callback.released(),
    on: (event, handler, options) => events.on(event, new Callback(handler), options),
    defer: (label, handler) => scope().defer(label, new Callback(handler)),
    emit: (event, payload) => events.emit(event, payload),
    parallel: (event, payload) => events.parallel(event, payload),
    serial: (event, payload) => events.serial(event, payload),
    waterfall: (event, payload, last) => events.waterfall(event, payload, last ? new Callback(last) : undefined, false),
    tool: (tool, handler) => register(scope(), tool, new Callback(handler)),
    section(...section) {
      if (!prompt) throw new Error('import cordis:harness/prompt in wit/world.wit, and pass it to definePlugin')
      return prompt.section(scope(), ...section)
    },
    realms: () => realms(),
    log: (level, message) => write(level, message),
  })
  return {
    manifest: (): string => encode(manifestOf(plugin)),
    apply: (config: string): Promise<void> => failing(async () => void (await apply(plugin, config))),
    handle: (handler: number, input: string, next: Callback | undefined): Promise<string> =>
      failing(() => handle(handler, input, next ? (passed) => next.call(passed, undefined) : undefined)).finally(() =>
        next?.[Symbol.dispose](),
      ),
  }
}
