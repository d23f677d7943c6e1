// The approvals and questions that wait for the user. None takes the focus, so a key that was meant
// for the message cannot answer one.

import { api } from './api.js'
import { asText, byId, complain, diff, html, terms, visible } from './dom.js'

/** @typedef {{ id: string, conversation?: string }} Common */
/** @typedef {Common & { kind: 'approval', call: { name: string, arguments: object }, warning?: string, change?: { path: string, diff: string } }} Approval */
/** @typedef {Common & { kind: 'question', question: string, options: string[] }} Question */
/** @typedef {Approval | Question} Ask */

/** @type {Map<string, HTMLElement>} */
const shown = new Map()

/** One that is already shown is left alone, with whatever was typed into it. @param {Ask[]} asks */
export function showAsks(asks) {
  for (const [id, element] of shown) {
    if (asks.some((ask) => ask.id === id)) continue
    if (element.contains(document.activeElement)) byId('text').focus()
    element.remove()
    shown.delete(id)
  }
  for (const ask of asks.filter(({ id }) => !shown.has(id))) {
    shown.set(ask.id, byId('asks').appendChild(ask.kind === 'approval' ? approval(ask) : question(ask)))
  }
}

/** @type {(ask: Ask, answer: string) => Promise<void>} */
const send = ({ id }, answer) => api(`asks/${id}`, { answer }).catch(complain)

/** @type {(ask: Ask, label: string, answer: string, kind?: string) => HTMLElement} */
const button = (ask, label, answer, kind) => html('button', { type: 'button', class: kind, onclick: () => send(ask, answer) }, label)

/** @param {Approval} ask */
function approval(ask) {
  const { call, warning, change, conversation } = ask
  const given = Object.entries(call.arguments)
  return html(
    'div',
    { class: 'ask', role: 'group', 'aria-label': 'Approval' },
    html('p', {}, 'Allow ', html('b', {}, call.name), change && ' of ', change && html('code', {}, visible(change.path)), '?'),
    warning && html('p', { class: 'bad' }, visible(warning)),
    change
      ? diff(visible(change.diff).replace(/\n$/, '').split('\n'))
      : terms(given.map(([name, value]) => [visible(name), html('pre', {}, visible(asText(value)))])),
    html(
      'div',
      { class: 'buttons' },
      button(ask, 'Allow', 'yes', 'primary'),
      conversation && !warning && button(ask, 'Always in this conversation', 'always'),
      button(ask, 'Deny', 'no'),
    ),
  )
}

/** @param {Question} ask */
function question(ask) {
  const input = /** @type {HTMLInputElement} */ (html('input', { 'aria-label': 'Your answer', required: true }))
  const onsubmit = (/** @type {Event} */ event) => (event.preventDefault(), send(ask, input.value))
  return html(
    'form',
    { class: 'ask question', 'aria-label': 'Question', onsubmit },
    html('p', {}, html('b', {}, 'The model asks: '), ask.question),
    html('div', { class: 'buttons' }, ...ask.options.map((option) => button(ask, option, option)), input, html('button', {}, 'Answer')),
  )
}
