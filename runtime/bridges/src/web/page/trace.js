// One turn as a timeline, and the request that the model saw at each step.

import { about, api, coalesced } from './api.js'
import { byId, complain, html, redraw } from './dom.js'

/** @typedef {{ kind: string, name: string, start: number, end: number | null, outcome: string, seq: number | null }} Span */

/** What a listener's outcome is if it changed nothing. */
const QUIET = ['passed it on', 'had no answer', 'handled it']

/** @type {HTMLInputElement} */
const showsQuiet = byId('quiet')
/** @type {{ conversation?: string, turn: number }} */
let subject = { turn: 0 }

/** @type {(conversation: string | undefined, turn: number) => void} */
export function showTrace(conversation, turn) {
  if (conversation !== subject.conversation || turn !== subject.turn) byId('request').replaceChildren()
  subject = { conversation, turn }
  refresh()
}

const refresh = coalesced(async () => {
  const { conversation, turn } = subject
  if (!conversation || !turn) return redraw(byId('timeline'), [html('p', { class: 'dim' }, 'There is no turn to show yet.')])
  /** @type {Span[]} */
  const spans = await api(about(conversation, `turns/${turn}`))
  const { start } = spans[0]
  const end = spans.reduce((last, span) => Math.max(last, span.end ?? Date.now()), start + 1)
  const shown = spans.filter(({ kind, outcome }) => kind !== 'listener' || showsQuiet.checked || !QUIET.includes(outcome))
  const head = html('tr', {}, ...['What', 'Took', 'When', 'Outcome'].map((title) => html('th', { scope: 'col' }, title)))
  const table = html('table', {}, head)
  for (const span of shown) table.append(row(span, start, end, conversation))
  redraw(byId('timeline'), [table])
}, 250)

showsQuiet.onchange = refresh

/** @param {number} ms */
const duration = (ms) => (ms < 1000 ? `${ms.toFixed(Number.isInteger(ms) || ms >= 10 ? 0 : 2)} ms` : `${(ms / 1000).toFixed(1)} s`)

/** @type {(span: Span, from: number, to: number, conversation: string) => HTMLElement} */
function row({ kind, name, start, end, outcome, seq }, from, to, conversation) {
  const bar = html('div', { class: 'bar' })
  bar.style.marginLeft = `min(${((start - from) / (to - from)) * 100}%, 100% - 2px)`
  bar.style.width = `${(((end ?? to) - start) / (to - from)) * 100}%`
  const onclick = () => showRequest(conversation, seq).catch(complain)
  const open = kind === 'request' && html('button', { class: 'link', 'data-key': seq, onclick }, 'Show the request')
  return html(
    'tr',
    { class: kind },
    html('th', { scope: 'row' }, html('span', { class: 'dim' }, `${kind} `), name),
    html('td', { class: 'took' }, end === null ? '…' : duration(end - start)),
    html('td', { class: 'when' }, bar),
    html('td', {}, outcome && `${outcome} `, open),
  )
}

/** @type {(conversation: string, seq: number | null) => Promise<void>} */
async function showRequest(conversation, seq) {
  const request = await api(about(conversation, `requests/${seq}`))
  const { header, messages } = request
  const title = html('h2', { tabindex: -1 }, `What ${header.model} was sent`)
  /** @type {(label: string, text: string, open?: boolean) => HTMLElement} */
  const part = (label, text, open) => html('details', { class: 'card', open }, html('summary', {}, html('b', {}, label), html('code', {}, text.slice(0, 300))), html('pre', {}, text))
  const json = (/** @type {unknown} */ value) => JSON.stringify(value, null, 2)
  const message = (/** @type {any} */ { role, content, toolCalls }) => part(role, [content, toolCalls && json(toolCalls)].filter(Boolean).join('\n'))
  redraw(byId('request'), [title, part('system', header.system), part(`${header.tools.length} tools`, json(header.tools)), ...messages.map(message), part('All of it, as JSON', json(request))])
  title.focus()
  title.scrollIntoView()
}
