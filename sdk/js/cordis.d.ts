// What a plugin in JavaScript or TypeScript is given. Payloads and results must be JSON.

import type { Answers, CheckedCall, Payloads, UserMessage } from './protocol.js'

/** Undoes a registration now. Unloading the plugin does that anyway. */
export type Dispose = () => Promise<void>

export interface Tool<Arguments = any> {
  /** 1 to 64 letters, digits, `_` or `-`. */
  name: string
  description: string
  /** The JSON Schema of the arguments, which are checked before `execute` gets them. */
  parameters?: object
  /** Whether it may run at the same time as other tools that say so. */
  safe?: boolean
  /** Offers it only in this realm, such as one conversation's id. */
  realm?: string
  /** The model sees a string as it is, any other value as JSON, and a throw as an error. */
  execute(args: Arguments): unknown
}

export interface Section {
  name: string
  text: string
  /** Sections are sorted by this. The persona has 0, and the default is 50. */
  order?: number
  realm?: string
}

export interface ListenOptions {
  /** Higher runs earlier. */
  priority?: number
  /** The same as a priority of 1. */
  prepend?: boolean
  once?: boolean
  /** Hear only dispatches made in this realm. */
  realm?: string
}

/** The rest of a waterfall. With no argument, it gets the payload that the listener got. */
export type Next<Payload = any> = (payload?: Payload) => Promise<any>
/** Only in a waterfall is there a `next`. In `serial`, any result but null or undefined answers. */
export type Listener<Payload = any> = (payload: Payload, next: Next<Payload>) => unknown

export interface Call extends CheckedCall {}

export interface Message extends UserMessage {}

/** The payloads of the agent's events, by name. `Answers` in `protocol.d.ts` has what a listener may return. */
export interface Events extends Payloads {}

export type PayloadOf<Name> = Name extends keyof Events ? Events[Name] : any

/** The waterfalls whose listeners must return an answer: their own, or what `next` gives. */
type Waterfall = 'agent/pre-step' | 'agent/request' | 'compaction/keep' | 'session/pre-append' | `tools/${'pre-' | '' | 'post-'}execute`
type MaybePromise<T> = T | Promise<T>

/** A listener to the event `Name`. For the agent's events, its answer is checked too. */
export type ListenerTo<Name> = Name extends keyof Answers
  ? (
      payload: PayloadOf<Name>,
      next: (payload?: PayloadOf<Name>) => Promise<PayloadOf<Name> extends Answers[Name] ? PayloadOf<Name> : Answers[Name]>,
    ) => MaybePromise<Answers[Name] | (Name extends Waterfall ? never : null | undefined | void)>
  : Listener<PayloadOf<Name>>

export interface Context {
  /** `apply` is over only once what it registered is there, and fails if any of that does. */
  tools: { register<Arguments>(tool: Tool<Arguments>): Dispose }
  /** It needs the grant `use: [cordis:harness/prompt]`. */
  prompt: { section(section: Section): Dispose }

  /** It needs the grant `listen` for `emit` and `parallel`, or `guard` for the other two. */
  on<Name extends string>(event: Name, listener: ListenerTo<Name>, options?: ListenOptions): Dispose
  once<Name extends string>(event: Name, listener: ListenerTo<Name>, options?: ListenOptions): Dispose
  /** Each of the four needs the grant `dispatch`. */
  emit(event: string, payload?: unknown): Promise<void>
  parallel(event: string, payload?: unknown): Promise<void>
  serial(event: string, payload?: unknown): Promise<any>
  waterfall(event: string, payload?: unknown, last?: (payload: any) => unknown): Promise<any>

  /** Runs `start` now, and the function that it returns when the plugin unloads. */
  effect(start: () => (() => unknown) | void, label?: string): Dispose
  /** The realms of the call being served, outermost first. */
  realms(): string[]
  log(level: 'debug' | 'info' | 'warn' | 'error', message: string): void
}

/** What a plugin's module exports. All but `apply` is its manifest. */
export interface Plugin<Config = any, Given extends Context = Context> {
  apply(ctx: Given, config: Config): any
  description?: string
  /** The JSON Schema of the entry's `config`. Its defaults are filled in. */
  Config?: object
  /** What it asks for, written as in an entry. */
  grants?: object
  limits?: object
  /** Whether the events that it guards may go ahead while it is down. */
  skippable?: boolean
}

/** What a script has beside. Each needs the grant that is named after it. */
export interface ScriptContext extends Context {
  fs: {
    readFile(path: string): Promise<string>
    /** Replaces the file all at once, and creates its folders. */
    writeFile(path: string, text: string): Promise<void>
    readdir(path: string): Promise<string[]>
  }
  env(name: string): string | undefined
  /** It needs the grant `use: [cordis:harness/shell]`. */
  shell: {
    run(command: string, options?: { workdir?: string; timeoutMs?: number }): Promise<{ output: string; code: number | null }>
  }
}

export interface Script<Config = any> extends Plugin<Config, ScriptContext> {
  /** What to wait for: `tools`, `prompt`, `shell`, or any service's full name. */
  inject?: string[]
}
