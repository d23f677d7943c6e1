// The live graph, and all that is known of the plugin that is chosen in it.

import { api, coalesced } from './api.js'
import { byId, html, redraw, svg, terms } from './dom.js'

/**
 * @typedef {object} Plugin
 * @property {string} id
 * @property {string} name
 * @property {string} state
 * @property {string | null} reason
 * @property {string | null} lastError
 * @property {number} memory
 * @property {Record<string, unknown>} grants
 * @property {string[]} realms
 * @property {string[]} provides
 * @property {{ service: string, provider: string | null }[]} injects
 * @property {string[]} listeners
 * @property {string[]} effects
 */
/** @typedef {{ label: string, x: number, y: number, width: number, height: number }} Box */
/** @typedef {{ from: string, to: string, points: [number, number][] }} Arrow */
/** @typedef {{ plugins: Plugin[], drawing?: { boxes: Box[], arrows: Arrow[] } }} Graph */

/** @type {Graph} */
let graph = { plugins: [] }
let chosen = ''

export const refreshPlugins = coalesced(async () => {
  if (byId('plugins').hidden) return
  const fresh = await api('plugins?draw=true')
  if (JSON.stringify(fresh) === JSON.stringify(graph)) return
  graph = fresh
  draw()
})

// Memory and effects change with no event.
setInterval(() => document.hidden || refreshPlugins(), 2000)

/** @param {{ applied: boolean, message: string } | null} save */
export function showSave(save) {
  const element = byId('save')
  element.className = save?.applied === false ? 'bad' : 'dim'
  if (!save) element.textContent = 'An arrow leads to what a plugin depends on. Save the config, and watch this change.'
  else element.textContent = `${save.applied ? 'Applied the last save' : 'The last save was not applied'}: ${save.message}`
}

/** @param {string} id */
function choose(id) {
  chosen = id
  draw()
}

function draw() {
  const { plugins, drawing } = graph
  const plugin = plugins.find(({ id }) => id === chosen) ?? plugins.find(({ reason }) => reason)
  redraw(byId('graph'), drawing ? [picture(drawing, plugin?.id)] : plugins.map(({ id, state }) => link(id, `${id}: ${state}`)))
  redraw(byId('plugin'), plugin ? describe(plugin) : summarise(plugins))
}

/** @type {(drawing: { boxes: Box[], arrows: Arrow[] }, current?: string) => SVGElement} */
function picture({ boxes, arrows }, current) {
  const corners = [...boxes.map(({ x, y, width, height }) => [x + width, y + height]), ...arrows.flatMap(({ points }) => points)]
  const [width, height] = [0, 1].map((axis) => Math.max(...corners.map((corner) => corner[axis])) + 8)
  const head = svg('marker', { id: 'head', viewBox: '0 0 6 6', refX: 6, refY: 3, markerWidth: 6, markerHeight: 6, orient: 'auto', markerUnits: 'userSpaceOnUse' })
  head.append(svg('path', { d: 'M0 0L6 3L0 6z' }))
  const lines = arrows.map(({ from, to, points }) => svg('path', { class: from === current || to === current ? 'arrow lit' : 'arrow', d: curve(points) }))
  const nodes = boxes.map((box, at) => node(graph.plugins[at], box, current))
  return svg('svg', { width, height, viewBox: `0 0 ${width} ${height}`, role: 'group', 'aria-label': 'Dependency graph' }, head, ...lines, ...nodes)
}

/** A line that is level in each column, and bends between them. @param {[number, number][]} points */
function curve(points) {
  const step = (/** @type {[number, number]} */ [x, y], /** @type {number} */ at) => {
    if (at % 2 === 0) return `${at ? 'L' : 'M'}${x} ${y}`
    const [fromX, fromY] = points[at - 1]
    return `C${(fromX + x) / 2} ${fromY} ${(fromX + x) / 2} ${y} ${x} ${y}`
  }
  return points.map(step).join('')
}

/** @type {(plugin: Plugin, box: Box, current?: string) => SVGElement} */
function node({ id, state, lastError }, { label, x, y, width, height }, current) {
  const onkeydown = (/** @type {KeyboardEvent} */ event) => ['Enter', ' '].includes(event.key) && (event.preventDefault(), choose(id))
  const control = { tabindex: 0, role: 'button', 'aria-label': `${id}: ${state}`, 'aria-pressed': String(id === current), 'data-key': id }
  return svg(
    'g',
    { class: `node ${state}${lastError ? ' troubled' : ''}`, transform: `translate(${x} ${y})`, onclick: () => choose(id), onkeydown, ...control },
    svg('rect', { width, height, rx: 6 }),
    svg('circle', { cx: 13, cy: height / 2, r: 4 }),
    svg('text', { x: 24, y: height / 2 }, label),
  )
}

/** @type {(id: string, label?: string) => HTMLElement} */
const link = (id, label = id) => html('button', { class: 'link', onclick: () => choose(id) }, label)

/** @param {number} bytes */
const mebibytes = (bytes) => `${(bytes / 2 ** 20).toFixed(1)} MiB`

/** @type {(items: (string | HTMLElement)[]) => HTMLElement | false} */
const list = (items) => items.length > 0 && html('ul', {}, ...items.map((item) => html('li', {}, item)))

/** @param {Plugin[]} plugins */
function summarise(plugins) {
  const states = Object.entries(Object.groupBy(plugins, ({ state }) => state)).map(([state, all]) => `${all?.length} ${state}`)
  return [
    html('h2', {}, `${plugins.length} plugins`),
    terms([['State', states.join(', ')], ['Memory', mebibytes(plugins.reduce((sum, { memory }) => sum + memory, 0))]]),
    html('p', { class: 'dim' }, 'Choose one to see its services, grants and effects.'),
  ]
}

/** @type {(grant: [string, unknown]) => string[]} */
const granted = ([key, value]) => [value].flat().map((item) => `${key} ${typeof item === 'string' ? item : JSON.stringify(item)}`)

/** @param {Plugin} plugin */
function describe({ id, name, state, reason, lastError, memory, grants, realms, provides, injects, listeners, effects }) {
  const injection = (/** @type {Plugin['injects'][0]} */ { service, provider }) => html('span', {}, `${service.split('@')[0]} ← `, provider ? link(provider) : 'nobody')
  return [
    html('h2', {}, id),
    html('p', { class: 'dim' }, name),
    terms([
      ['State', html('span', { class: state === 'active' ? 'good' : 'bad' }, state)],
      ['Because', reason],
      ['Last error', lastError !== reason && lastError],
      ['Memory', memory > 0 && mebibytes(memory)],
      ['Realms', list(realms)],
      ['Provides', list(provides)],
      ['Injects', list(injects.map(injection))],
      ['Listens to', list(listeners)],
      ['Grants', list(Object.entries(grants).flatMap(granted)) || 'none'],
      ['Effects', list(effects) || 'none'],
    ]),
  ]
}
