// A conversation as it reads, built from its log one event at a time.

import { asText, diff, html, terms } from './dom.js'
import { showMarkdown } from './markdown.js'

/** @import { Chunk, Invocation, LogEvent, ToolEnded, TurnEnded, Usage } from '../../../../../sdk/js/protocol.js' */

/** @type {Record<string, string>} */
const ENDINGS = { cancelled: 'Stopped.', interrupted: 'Interrupted.', 'max-steps': 'The turn reached its limit of steps.' }

/** What a turn's requests used, and how full the last left the window. @param {Usage[]} all */
function describeUsage(all) {
  const last = all.at(-1)
  if (!last) return false
  const sum = (/** @type {'input' | 'cached' | 'output' | 'cost'} */ key) => all.reduce((total, usage) => total + (usage[key] ?? 0), 0)
  const [input, cached, output] = [sum('input'), sum('cached'), sum('output')].map((count) => count.toLocaleString('en'))
  const cost = sum('cost') > 0 && `$${sum('cost').toFixed(4)}`
  const filled = last.window && `window ${Math.ceil((100 * (last.input + last.output)) / last.window)}% full`
  return [`${input} tokens in (${cached} cached), ${output} out`, cost, filled].filter(Boolean).join(', ')
}

export class Transcript {
  element = html('div', { class: 'transcript' })
  turns = 0
  isInTurn = false
  #turn = this.element
  /** The usage of each request of this turn. @type {Usage[]} */
  #used = []
  /** @type {Reply | undefined} */
  #reply
  /** @type {Map<string, Card>} */
  #cards = new Map()
  #actions

  /** @param {(turn: number) => HTMLElement[]} actions What can be done with a turn that has ended. */
  constructor(actions) {
    this.#actions = actions
  }

  /** @param {LogEvent} event */
  add({ type, data }) {
    switch (type) {
      case 'turn/start':
        ;[this.turns, this.isInTurn, this.#used] = [data.turn, true, []]
        this.#turn = this.element.appendChild(html('article', { 'aria-label': `Turn ${data.turn}` }))
        break
      case 'user/message':
        this.#turn.append(data.source ? folded(`From ${data.source}`, data.content) : html('div', { class: 'user' }, data.content))
        break
      case 'assistant/chunk':
        this.#replying().extend(data)
        break
      case 'assistant/message':
        this.#replying().set(data)
        this.#reply = undefined
        this.#count(data.usage)
        for (const call of data.toolCalls ?? []) this.#cards.set(call.id, new Card(this.#turn, call))
        break
      case 'request/error':
        if (data.code !== 'length') this.#dropReply()
        break
      case 'request/retry':
        this.note(data.note || 'Asking again.')
        break
      case 'tool/call':
        this.#cards.get(data.id)?.mark('running')
        break
      case 'approval/request':
        this.#cards.get(data.id)?.mark('waiting for you')
        break
      case 'approval/decision':
        this.#cards.get(data.id)?.mark(data.approved ? 'running' : 'denied')
        break
      case 'tool/result':
        this.#cards.get(data.id)?.finish(data)
        this.#cards.delete(data.id)
        break
      case 'compaction/summary':
        this.#count(data.usage)
        this.#turn.append(folded('The earlier messages were summarised', data.content))
        break
      case 'session/fork':
        this.note(`Forked from ${data.from}.`)
        break
      case 'turn/end':
        this.#end(data)
    }
  }

  /** @type {(text: string, kind?: string) => void} */
  note(text, kind = 'dim') {
    this.#turn.append(html('p', { class: `note ${kind}` }, text))
  }

  #replying() {
    return (this.#reply ??= new Reply(this.#turn))
  }

  #dropReply() {
    this.#reply?.element.remove()
    this.#reply = undefined
  }

  /** @param {Usage} [usage] */
  #count(usage) {
    if (usage) this.#used.push(usage)
  }

  /** @param {TurnEnded} end */
  #end({ turn, reason, error }) {
    if (reason !== 'completed') this.note(error ?? ENDINGS[reason] ?? reason, error ? 'bad' : 'dim')
    const tokens = describeUsage(this.#used)
    this.#turn.append(html('footer', {}, html('span', {}, tokens), ...this.#actions(turn)))
    ;[this.isInTurn, this.#reply, this.#turn] = [false, undefined, this.element]
  }
}

/** @type {(summary: string, text: string) => HTMLElement} */
const folded = (summary, text) => html('details', { class: 'aside' }, html('summary', {}, summary), html('div', {}, text))

/** What the model says, as it arrives. */
class Reply {
  #said = { content: '', reasoning: '' }
  #thought = folded('Reasoning', '')
  #text = html('div', { class: 'assistant' })
  element = html('div', {}, this.#thought, this.#text)

  /** @param {HTMLElement} turn */
  constructor(turn) {
    turn.append(this.element)
  }

  /** @param {Chunk} more */
  extend({ content = '', reasoning = '' }) {
    this.set({ content: this.#said.content + content, reasoning: this.#said.reasoning + reasoning })
  }

  /** @param {Chunk} all */
  set({ content = '', reasoning = '' }) {
    if (content !== this.#said.content) showMarkdown(this.#text, content)
    if (reasoning !== this.#said.reasoning) this.#thought.lastElementChild?.replaceChildren(reasoning)
    this.#thought.hidden = !reasoning
    this.element.hidden = !reasoning && !content
    this.#said = { content, reasoning }
  }
}

/** One call of a tool, and its result. */
class Card {
  #state = html('span', { class: 'state' }, 'queued')
  #element

  /** @param {HTMLElement} turn @param {Invocation} call */
  constructor(turn, call) {
    const given = parse(call.arguments)
    const gist = Object.values(given).find((value) => typeof value === 'string') ?? ''
    const summary = html('summary', {}, html('b', {}, call.name), html('code', {}, gist.slice(0, 300)), this.#state)
    const change = changeOf(call.name, given)
    const details = change ? diff(change) : terms(Object.entries(given).map(([name, value]) => [name, html('pre', {}, asText(value))]))
    this.#element = turn.appendChild(html('details', { class: 'card', open: call.name === 'edit' }, summary, details))
  }

  /** @param {string} state */
  mark(state) {
    this.#state.textContent = state
  }

  /** @param {ToolEnded} result */
  finish({ content, isError }) {
    if (this.#state.textContent !== 'denied') this.mark(isError ? 'error' : 'done')
    this.#state.classList.add(isError ? 'bad' : 'good')
    this.#element.append(html('pre', { class: 'result' }, content))
  }
}

/** A model's arguments may not be JSON. @type {(text: string) => Record<string, unknown>} */
function parse(text) {
  try {
    const value = JSON.parse(text)
    return value?.constructor === Object ? value : { arguments: text }
  } catch {
    return { arguments: text }
  }
}

/** @type {(tool: string, given: Record<string, unknown>) => string[] | undefined} */
function changeOf(tool, { old_string, new_string, edits, content }) {
  /** @type {(mark: string, text: unknown) => string[]} */
  const marked = (mark, text) => (typeof text === 'string' && text ? text.replace(/\n$/, '').split('\n').map((line) => mark + line) : [])
  const all = [{ old_string, new_string }, ...(Array.isArray(edits) ? edits : [])]
  if (tool === 'edit') return all.flatMap((edit) => [...marked('-', edit?.old_string), ...marked('+', edit?.new_string)])
  if (tool === 'write') return marked('+', content)
}
