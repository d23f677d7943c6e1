// Builds elements. A string only ever becomes a text node.

/** @typedef {Node | string | null | undefined | false} Child */
/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => unknown)>} Attributes */

/** @type {<E extends Element>(element: E, attributes: Attributes, children: Child[]) => E} */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === 'function') element.addEventListener(name.slice('on'.length), value)
    else if (value != null && value !== false) element.setAttribute(name, String(value))
  }
  for (const child of children) if (child) element.append(child)
  return element
}

/** @type {(tag: string, attributes?: Attributes, ...children: Child[]) => HTMLElement} */
export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children)

/** @type {(tag: string, attributes?: Attributes, ...children: Child[]) => SVGElement} */
export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children)

/** @type {<E extends HTMLElement = HTMLElement>(id: string) => E} */
export const byId = (id) => /** @type {any} */ (document.getElementById(id))

/**
 * Replaces what is in `parent`. The focus stays on the element that has the same `data-key`.
 * @type {(parent: Element, children: Child[]) => void}
 */
export function redraw(parent, children) {
  const key = parent.contains(document.activeElement) && document.activeElement?.getAttribute('data-key')
  parent.replaceChildren()
  fill(parent, {}, children)
  const same = key && parent.querySelector(`[data-key="${CSS.escape(key)}"]`)
  if (same instanceof HTMLElement || same instanceof SVGElement) same.focus({ preventScroll: true })
}

/**
 * Shows the characters that take up no room or reorder the others, for text that is to be approved.
 * @param {string} text
 */
export const visible = (text) =>
  text.replace(/(?![\n\t ])[\p{Cc}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]/gu, (c) => `\\u{${c.codePointAt(0)?.toString(16)}}`)

/** @type {(lines: string[]) => HTMLElement} */
export function diff(lines) {
  const kind = (/** @type {string} */ line) => ({ '+': 'added', '-': 'removed', '@': 'dim' })[line[0]]
  return fill(html('pre'), { class: 'diff' }, lines.map((line) => html('span', { class: kind(line) }, `${line}\n`)))
}

/** A list of terms. A row with no value is left out. @type {(rows: [string, Child][]) => HTMLElement} */
export const terms = (rows) =>
  html('dl', {}, ...rows.flatMap(([term, value]) => (value ? [html('dt', {}, term), html('dd', {}, value)] : [])))

/** @param {unknown} value */
export const asText = (value) => (typeof value === 'string' ? value : JSON.stringify(value, null, 2))

/** Tells the user of a failure, or with none, takes the last one away. @param {unknown} [error] */
export function complain(error) {
  byId('notice').textContent = error instanceof Error ? error.message : String(error ?? '')
}
