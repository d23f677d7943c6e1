// Shows Markdown. The server parses it, and sends steps that can only make these few elements.

import { api, coalesced } from './api.js'
import { html } from './dom.js'

/** @typedef {string | { tag: string, href?: string, start?: number } | null} Step */

/** The characters that are sent at once. A longer text is shown as it is. */
const BATCH = 500_000

/** @type {Map<HTMLElement, string>} */
const waiting = new Map()

/** @type {(element: HTMLElement, text: string) => void} */
export function showMarkdown(element, text) {
  if (!element.classList.contains('markdown') || text.length > BATCH) {
    element.classList.remove('markdown')
    element.textContent = text
  }
  if (text.length > BATCH) return void waiting.delete(element)
  waiting.set(element, text)
  render()
}

const render = coalesced(async () => {
  while (waiting.size) {
    let size = 0
    const batch = [...waiting].filter(([, text]) => (size += text.length) <= BATCH)
    for (const [element] of batch) waiting.delete(element)
    /** @type {Step[][]} */
    const parsed = await api('markdown', batch.map(([, text]) => text))
    batch.forEach(([element], at) => {
      element.replaceChildren(build(parsed[at]))
      element.classList.add('markdown')
    })
  }
}, 30)

/** @param {Step[]} steps */
function build(steps) {
  const all = document.createDocumentFragment()
  /** @type {ParentNode} */
  let parent = all
  for (const step of steps) {
    if (step === null) parent = parent.parentNode ?? all
    else if (typeof step === 'string') parent.append(step)
    else {
      const link = step.href ? { href: step.href, title: step.href, target: '_blank', rel: 'noopener noreferrer' } : {}
      parent = parent.appendChild(html(step.tag, { start: step.start, ...link }))
    }
  }
  return all
}
