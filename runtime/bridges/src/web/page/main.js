// Ties the views to the address, which is #VIEW/CONVERSATION/TURN. The server has all other state,
// so reloading the page loses nothing.

/** @import { Ask } from './asks.js' */

import { about, api, coalesced, follow } from './api.js'
import { showAsks } from './asks.js'
import { byId, complain, html, redraw } from './dom.js'
import { refreshPlugins, showSave } from './plugins.js'
import { showTrace } from './trace.js'
import { Transcript } from './transcript.js'

const VIEWS = { chat: 'Chat', plugins: 'Plugins', trace: 'Trace' }
/** How near its end the transcript must be, in pixels, to stay there as it grows. */
const NEAR_END = 40

/** @type {HTMLTextAreaElement} */
const text = byId('text')
/** @type {HTMLSelectElement} */
const turns = byId('turn')
const scroller = byId('scroller')

/** @type {{ view: string, conversation?: string, turn?: number }} */
let place = { view: 'chat' }
/** @type {{ id: string, title: string, running: boolean }[]} */
let conversations = []
/** @type {Ask[]} */
let asks = []
let transcript = new Transcript(actions)
/** @type {(() => void) | undefined} */
let unfollow
let isAtEnd = true
let frame = 0

/** @type {(...parts: (string | number | undefined)[]) => string} */
const address = (...parts) => `#${parts.filter(Boolean).join('/')}`

function route() {
  const [view, conversation, turn] = location.hash.slice(1).split('/')
  const isOther = !unfollow || conversation !== place.conversation
  place = { view: Object.hasOwn(VIEWS, view) ? view : 'chat', conversation, turn: Number(turn) || undefined }
  for (const name of Object.keys(VIEWS)) byId(name).hidden = name !== place.view
  const tab = (/** @type {string[]} */ [name, label]) =>
    html('a', { href: address(name, conversation), 'aria-current': name === place.view && 'page', 'data-key': name }, label)
  redraw(byId('views'), Object.entries(VIEWS).map(tab))
  if (isOther) enter(conversation)
  refreshPlugins()
  showConversations()
  showTurn()
}

/** @param {string} [conversation] */
function enter(conversation) {
  unfollow?.()
  ;[transcript, isAtEnd] = [new Transcript(actions), true]
  scroller.replaceChildren(transcript.element)
  grown.disconnect()
  grown.observe(transcript.element)
  grown.observe(scroller)
  text.value = sessionStorage.getItem(`draft/${conversation}`) ?? ''
  if (place.view === 'chat') text.focus()
  unfollow = follow(conversation, {
    message(event) {
      transcript.add(event)
      frame ||= requestAnimationFrame(showTurn)
    },
    failure: ({ error }) => transcript.note(error, 'bad'),
    asks(waiting) {
      asks = waiting
      showAsks(asks.filter((ask) => !ask.conversation || ask.conversation === conversation))
      showConversations()
    },
    conversations: refreshConversations,
    plugins({ save }) {
      showSave(save)
      refreshPlugins()
    },
  })
}

/** Shows what depends on how far the conversation has got. */
function showTurn() {
  frame = 0
  byId('stop').hidden = !transcript.isInTurn
  byId('send').textContent = transcript.isInTurn ? 'Steer' : 'Send'
  text.placeholder = transcript.isInTurn ? 'Add to the running turn' : 'Say what to do'
  if (place.view !== 'trace') return
  if (turns.length !== transcript.turns) redraw(turns, Array.from({ length: transcript.turns }, (_, at) => new Option(`${at + 1}`)))
  turns.value = `${place.turn ?? transcript.turns}`
  showTrace(place.conversation, Number(turns.value))
}

const refreshConversations = coalesced(async () => {
  conversations = await api('conversations')
  showConversations()
}, 250)

function showConversations() {
  const item = (/** @type {typeof conversations[0]} */ { id, title, running }) => {
    const state = asks.some((ask) => ask.conversation === id) ? 'needs you' : running && 'running'
    const href = address(place.view === 'trace' ? 'trace' : 'chat', id)
    const attributes = { href, title, 'aria-current': id === place.conversation && 'page', 'data-key': id }
    return html('a', attributes, html('span', {}, title || id), state && html('small', {}, state))
  }
  redraw(byId('conversations'), conversations.map(item))
}

/** @param {number} turn */
function actions(turn) {
  const conversation = place.conversation ?? ''
  const fork = () => api(about(conversation, 'fork'), { turn }).then(({ id }) => (location.hash = address('chat', id)), complain)
  return [html('a', { href: address('trace', conversation, turn) }, 'Trace'), html('button', { class: 'link', onclick: fork }, 'Fork from here')]
}

/** @param {string} said */
async function send(said) {
  const conversation = place.conversation ?? (await api('conversations', {})).id
  // The turn may end before it can be steered.
  const steer = () => api(about(conversation, 'steer'), { text: said }).then(() => true, () => false)
  if (!(transcript.isInTurn && (await steer()))) await api(about(conversation, 'messages'), { text: said })
  else transcript.note('Your message joins the next step.')
  if (!place.conversation) location.hash = address(place.view, conversation)
}

/** @param {string} draft */
function setDraft(draft) {
  if (text.value !== draft) text.value = draft
  sessionStorage.setItem(`draft/${place.conversation}`, draft)
}

function stop() {
  if (place.conversation && transcript.isInTurn) api(about(place.conversation, 'cancel'), {}).catch(complain)
}

byId('composer').onsubmit = (event) => {
  event.preventDefault()
  const said = text.value
  if (!said.trim()) return
  setDraft('')
  complain()
  isAtEnd = true
  send(said).catch((error) => (complain(error), setDraft(said + text.value)))
}
text.oninput = () => setDraft(text.value)
text.onkeydown = (event) => {
  if (event.key !== 'Enter' || event.shiftKey || event.isComposing) return
  event.preventDefault()
  text.form?.requestSubmit()
}
byId('stop').onclick = () => (stop(), text.focus())
byId('chat').onkeydown = (event) => void (event.key === 'Escape' && !event.isComposing && stop())
turns.onchange = () => void (location.hash = address('trace', place.conversation, turns.value))

const grown = new ResizeObserver(() => isAtEnd && scroller.scrollTo(0, scroller.scrollHeight))
let scrolledTo = 0
scroller.onscroll = () => {
  const isNear = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_END
  isAtEnd = isNear || (isAtEnd && scroller.scrollTop >= scrolledTo)
  scrolledTo = scroller.scrollTop
}

addEventListener('hashchange', route)
route()
