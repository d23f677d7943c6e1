// This file is generated from protocol/src. To change it, edit that and run `./x generate`.

/** What a listener receives, by the event's name. */
export interface Payloads {
  'agent/pre-step': PreStep
  'agent/workspace': InWorkspace
  'agent/tool-owners': ToolOwners
  'agent/request': AgentRequest
  'agent/request-error': RequestError
  'agent/turn-stopping': TurnStopping
  'compaction/keep': CompactionKeep
  'tools/pre-execute': PreExecute
  'tools/execute': Execute
  'tools/post-execute': PostExecute
  'tools/result': Finished
  'tools/changed': ToolsChanged
  'tools/wanted': ToolsWanted
  'approval/warning': ApprovalWarning
  'approval/preview': ApprovalPreview
  'approval/request': ApprovalRequest
  'user/question': Question
  'files/skipped': FilesSkipped
  'session/pre-append': PreAppend
  'session/event': SessionEvent
  'session/closed': SessionClosed
}

/** What a listener answers a `serial` or `waterfall` event with. */
export interface Answers {
  'agent/pre-step': PreStepInput
  'agent/tool-owners': Record<string, string>
  'agent/request': AgentRequestInput
  'agent/request-error': RetryInput
  'agent/turn-stopping': GoOn
  'compaction/keep': CompactionKeep
  'tools/pre-execute': Decision
  'tools/execute': OutputInput
  'tools/post-execute': PostExecute
  'approval/warning': Danger
  'approval/preview': Preview
  'approval/request': Consent
  'user/question': string
  'session/pre-append': PreAppend
}

/** `agent/request`, a waterfall over the header of each request, before it is logged. */
export type AgentRequest = {
  /** The conversation's id. */
  session: string
  /** From 1. */
  turn: number
  /** What will be sent. */
  header: Header
}

/** `AgentRequest` as a plugin may return it. What has a default is optional. */
export type AgentRequestInput = {
  /** The conversation's id. */
  session: string
  /** From 1. */
  turn?: number
  /** What will be sent. */
  header: Header
}

/** One line of a conversation's log, of any type. Plugins may add types of their own. */
export type AnyLogEvent = {
  /** Counts from 0, without gaps. */
  seq: number
  /** Such as `turn/start`. */
  type: string
  /** Milliseconds since the Unix epoch. */
  time: number
  /** Its shape depends on the type. */
  data: any
}

/** How an approval was decided. */
export type ApprovalAnswer =
  /** The call was approved. */
  | 'yes'
  /** The call was approved, and so were later calls of its tool. */
  | 'always'
  /** An earlier `always` covered the call. */
  | 'remembered'
  /** The call was refused. */
  | 'no'
  /** Nobody answered. */
  | 'none'

/** A call is waiting for approval. */
export type ApprovalAsked = {
  /** The id of the call. */
  id: string
  /** The tool. */
  name: string
}

/** A call has been approved or refused. */
export type ApprovalDecided = {
  /** The id of the call. */
  id: string
  /** Whether the call may run. */
  approved: boolean
  /** How that was decided. */
  answer: ApprovalAnswer
}

/** `approval/preview`, a serial event. Whoever knows what a call would change answers with that. */
export type ApprovalPreview = {
  /** What is about to run. */
  call: CheckedCall
}

/** `approval/request`, a serial event. With no answer the call is denied. */
export type ApprovalRequest = {
  /** The conversation whose user is asked. For a subagent's call, that is the root. */
  session?: string
  /** What is about to run. */
  call: CheckedCall
  /** A danger that a person must see. No blanket approval covers such a call. */
  warning?: string
  /** What to show in place of the arguments. */
  change?: Change
}

/** `approval/warning`, a serial event. Any answer makes the call need approval. */
export type ApprovalWarning = {
  /** What is about to run. */
  call: CheckedCall
}

/** One part of a message. */
export type Block =
  /** Text for the user or the model to read. */
  | {
      type: 'text'
      /** The text. */
      text: string
    }
  /** An image, by reference. */
  | { type: 'image' } & Image
  /** What a model thought before it went on. */
  | {
      type: 'reasoning'
      /** As much of it as the provider shows. */
      text: string
      /** What the provider has signed, and wants back with this block. */
      signed?: Opaque
    }
  /** A tool that the model asks for. */
  | { type: 'tool-call' } & Invocation

/** `Block` as a plugin may return it. What has a default is optional. */
export type BlockInput =
  /** Text for the user or the model to read. */
  | {
      type: 'text'
      /** The text. */
      text: string
    }
  /** An image, by reference. */
  | { type: 'image' } & ImageInput
  /** What a model thought before it went on. */
  | {
      type: 'reasoning'
      /** As much of it as the provider shows. */
      text: string
      /** What the provider has signed, and wants back with this block. */
      signed?: Opaque
    }
  /** A tool that the model asks for. */
  | { type: 'tool-call' } & Invocation

/** A change to a file. */
export type Change = {
  /** The file. */
  path: string
  /** All of the change, as the hunks of a unified diff. */
  diff: string
}

/** A call whose arguments have been checked. These are the ones that the tool's body gets. */
export type CheckedCall = {
  /** Ties the call to its result. */
  id: string
  /** The tool. */
  name: string
  /** The arguments, as an object. */
  arguments: Record<string, any>
}

/**
 * A piece of a reply that is still arriving, and the data of `assistant/chunk`. One such event holds what arrived
 * within 40 ms.
 */
export type Chunk = {
  /** More of the reply's text. */
  content?: string
  /** More of its reasoning. */
  reasoning?: string
}

/**
 * `compaction/keep`, a waterfall before a conversation is shortened. Listeners add what the model must go on seeing
 * word for word.
 */
export type CompactionKeep = {
  /** The conversation's id. */
  session: string
  /**
   * Texts that are added to a summary. The first line of each says what it is. If not all fit, the later ones are kept
   * and the others are named.
   */
  texts: string[]
  /** The tools whose results are not pruned. */
  tools: string[]
}

/** The answer to `ApprovalRequest`. Exactly `true` or `"always"` approves, and all else refuses. */
export type Consent =
  /** Run this call. */
  | true
  /** Run this call, and later calls of its tool in this conversation. */
  | 'always'
  /** Do not run it. */
  | false

/** The answer to `ApprovalWarning`. It makes the call need approval, even with no `warning`. */
export type Danger = {
  /** A danger that the user must be shown. No blanket approval covers a call that has one. */
  warning?: string
}

/** The answer to `PreExecute`. */
export type Decision =
  /** What `next` returns if no later policy objects. Returning it without calling `next` denies the call. */
  | { decision: 'allow' }
  /** The call is not allowed. */
  | {
      decision: 'deny'
      /** What the model is told. */
      reason: string
    }
  /** The call is not forbidden, but it is wrong and could not work as it is. */
  | {
      decision: 'fail'
      /** What the model is told. */
      reason: string
    }

/** Why a turn ended. */
export type EndReason =
  /** The model answered. */
  | 'completed'
  /** The turn reached its limit of steps. */
  | 'max-steps'
  /** It was cancelled. */
  | 'cancelled'
  /** A listener on `agent/pre-step` refused to go on. */
  | 'rejected'
  /** It failed. */
  | 'error'
  /** The program or the loop stopped before the turn had ended. */
  | 'interrupted'

/** `tools/execute`, a frozen waterfall around a tool's body. */
export type Execute = {
  /** What is running. */
  call: CheckedCall
}

/** Why a request has no reply, and the data of `request/error`. */
export type Failure = {
  /** What can be done about it. */
  code: Fault
  /** What to tell the user. */
  message: string
  /** How long the server asked to be left alone. */
  retryAfterMs?: number
}

/** The kinds of `Failure`. */
export type Fault =
  /** The server is busy, broken or out of reach, and may not be later. */
  | 'transient'
  /** The request does not fit the model's window. */
  | 'overflow'
  /** The reply reached its limit of tokens. */
  | 'length'
  /** Asking again would not help. */
  | 'final'

/** `files/skipped`, a parallel event that is dispatched before a search returns. */
export type FilesSkipped = {
  /** One item for each reason. */
  skipped: Skipped[]
}

/** `tools/result`, emitted for every call, even one that was denied and did not run. */
export type Finished = {
  /** What was asked for. Arguments that are not JSON are here as a string. */
  call: RequestedCall
  /** What the model is told. */
  content: string
  /** Whether the call failed or was denied. */
  isError: boolean
}

/** The events before this one were copied from another conversation. */
export type ForkPoint = {
  /** That conversation's id. */
  from: string
}

/** The answer to `TurnStopping`, which asks for another step. */
export type GoOn = {
  /** What that step starts with. */
  messages?: UserMessageInput[]
}

/**
 * Everything in a request but its messages, and the data of `request/header`. That event is logged only when the header
 * differs from the last one.
 */
export type Header = {
  /** The id of the entry to ask. If it is empty, one that has `model` is asked. */
  provider?: string
  /** The model's name. */
  model: string
  /** The system prompt. */
  system: string
  /** What the model may call. */
  tools: ToolSchema[]
}

/** A reference to an image. The bytes are never part of a message. */
export type Image = {
  /** The SHA-256 of the bytes, in hexadecimal. */
  sha256: string
  /** Such as `image/png`. */
  mediaType: string
  /** In pixels. */
  width: number
  /** In pixels. */
  height: number
}

/** `Image` as a plugin may return it. What has a default is optional. */
export type ImageInput = {
  /** The SHA-256 of the bytes, in hexadecimal. */
  sha256: string
  /** Such as `image/png`. */
  mediaType: string
  /** In pixels. */
  width?: number
  /** In pixels. */
  height?: number
}

/**
 * `agent/workspace`, a parallel event before each step of a conversation that has a workspace of its own. A plugin that
 * adds to the prompt from the workspace's files does so now.
 */
export type InWorkspace = {
  /** The realm of the calls that work there. The listener runs in it, so `fs.workspace` gives the folder. */
  realm: string
}

/** A call that the model asked for. */
export type Invocation = {
  /** Ties the call to its result. */
  id: string
  /** The tool. */
  name: string
  /** The arguments as the model's own text, which may not be JSON. */
  arguments: string
  /** What the provider has signed, and wants back with this call. */
  signed?: Opaque
}

/** An `AnyLogEvent` of one of the agent's own types. Its `type` decides its `data`. */
export type LogEvent =
  | { seq: number; type: 'turn/start'; time: number; data: TurnStarted }
  | { seq: number; type: 'turn/end'; time: number; data: TurnEnded }
  | { seq: number; type: 'step/start'; time: number; data: StepStarted }
  | { seq: number; type: 'step/end'; time: number; data: StepEnded }
  | { seq: number; type: 'user/message'; time: number; data: UserMessage }
  | { seq: number; type: 'request/header'; time: number; data: Header }
  | { seq: number; type: 'request/start'; time: number; data: RequestStarted }
  | { seq: number; type: 'request/error'; time: number; data: Failure }
  | { seq: number; type: 'request/retry'; time: number; data: Retry }
  | { seq: number; type: 'assistant/chunk'; time: number; data: Chunk }
  | { seq: number; type: 'assistant/message'; time: number; data: Reply }
  | { seq: number; type: 'tool/call'; time: number; data: Invocation }
  | { seq: number; type: 'tool/result'; time: number; data: ToolEnded }
  | { seq: number; type: 'approval/request'; time: number; data: ApprovalAsked }
  | { seq: number; type: 'approval/decision'; time: number; data: ApprovalDecided }
  | { seq: number; type: 'compaction/prune'; time: number; data: Prune }
  | { seq: number; type: 'compaction/summary'; time: number; data: Summary }
  | { seq: number; type: 'session/note'; time: number; data: Note }
  | { seq: number; type: 'session/fork'; time: number; data: ForkPoint }
  | { seq: number; type: 'todo/write'; time: number; data: Todos }

/** One message, as a model provider gets it. */
export type Message =
  /** From `user/message`. */
  | { role: 'user' } & UserMessage
  /** From `assistant/message`. */
  | { role: 'assistant' } & Reply
  /** From `tool/result`. */
  | { role: 'tool' } & Outcome

/**
 * State that a plugin keeps in the log, and that no model sees. The key `model` holds `{provider, name?, origins}`,
 * which is the model that the user named for the conversation. The key `workspace` holds the folder that the
 * conversation was given. The keys `skills` and `instructions` list the names of what has been loaded, and
 * `skills/NAME` and `instructions/NAME` hold its `{text}`.
 */
export type Note = {
  /** The last note with a key stands. */
  key: string
  /** Null removes the note. */
  value: any
}

/** Data that means something to one model alone. */
export type Opaque = {
  /** The protocol and the model that it came from. No other is sent it. */
  from: string
  /** Its shape depends on the provider's API. */
  data: any
}

/** The result of a tool call, as the model is told it. */
export type Outcome = {
  /** The id of the call. */
  id: string
  /** The tool. */
  name: string
  /** All of the text. A plugin that makes a message may give `blocks` in its place. */
  content: string
  /** The parts in order, if there is more to them than `content` says. */
  blocks?: Block[]
  /** Whether the call failed or was denied. */
  isError: boolean
}

/** The answer to `Execute`. */
export type Output = {
  /** What the body returned. */
  content: string
  /** Whether it failed. */
  isError: boolean
}

/** `Output` as a plugin may return it. What has a default is optional. */
export type OutputInput = {
  /** What the body returned. */
  content: string
  /** Whether it failed. */
  isError?: boolean
}

/** `tools/post-execute`, a waterfall over the result of each body that ran. */
export type PostExecute = {
  /** What ran. */
  call: CheckedCall
  /** What the model will be told. */
  content: string
  /** Whether the body failed. */
  isError: boolean
}

/**
 * `session/pre-append`, a waterfall over an event's data before it is logged, and so before a model can see it. It is
 * not dispatched for steps, approvals, the model's output or tools. A tool's result has been through
 * `tools/post-execute` instead.
 */
export type PreAppend = {
  /** The conversation's id. */
  session: string
  /** Such as `user/message`. */
  type: string
  /** What will be logged. */
  data: any
}

/**
 * `tools/pre-execute`, a frozen waterfall. The body runs only if the chain reaches its end. To let the call go on, a
 * listener returns what `next` returns. To stop it, it returns `deny` or `fail`.
 */
export type PreExecute = {
  /** What is about to run. */
  call: CheckedCall
}

/** `agent/pre-step`, a waterfall over what a step adds to the conversation. */
export type PreStep = {
  /** The conversation's id. */
  session: string
  /** From 1. */
  turn: number
  /** From 1 in each turn. */
  step: number
  /** Each is logged as a `user/message`. */
  messages: UserMessage[]
  /** Ends the turn for this reason, with no step and none of the messages. */
  reject?: string
}

/** `PreStep` as a plugin may return it. What has a default is optional. */
export type PreStepInput = {
  /** The conversation's id. */
  session: string
  /** From 1. */
  turn: number
  /** From 1 in each turn. */
  step: number
  /** Each is logged as a `user/message`. */
  messages: UserMessageInput[]
  /** Ends the turn for this reason, with no step and none of the messages. */
  reject?: string
}

/** The answer to `ApprovalPreview`. */
export type Preview =
  /** What the call would do. */
  | Change
  /** It would fail, so nobody need be asked. */
  | {
      /** What the model is told. */
      error: string
    }

/** Old tool results are no longer shown to the model. */
export type Prune = {
  /** How many messages it covers, from the first. */
  count: number
  /** A tool's result among them that has more bytes than this is replaced. Its images count too. */
  over: number
  /** What replaces it. */
  content: string
  /** The tools whose results are left alone. */
  except?: string[]
}

/** `user/question`, a serial event. A front end answers with what the user wrote. */
export type Question = {
  /** The conversation whose user is asked. */
  session?: string
  /** What to ask. */
  question: string
  /** Answers to pick from. The user may write another. */
  options: string[]
}

/** One request, as `sessions.replay` rebuilds it from the log. */
export type Replayed = {
  /** The seq of its `request/start`. */
  seq: number
  /** The turn that it was made in. */
  turn: number
  /** Its step. A request between turns, as for `/compact`, has none. */
  step: number | null
  /** What the model was asked. */
  request: Request
}

/** What a model answers. */
export type Reply = {
  /** All of the text for the user. A plugin that makes a message may give `blocks` in its place. */
  content: string
  /** What the model thought first, where it shows that. */
  reasoning?: string
  /** The tools that it asks for, in order. */
  toolCalls?: Invocation[]
  /** What the provider wants back with this message, such as signed reasoning. */
  opaque?: Opaque
  /** The parts in order, if they are not simply the reasoning, the text and then the calls. */
  blocks?: Block[]
  /** What the request cost, where the provider says. */
  usage?: Usage
  /** Whether this is only the start of a reply. */
  interrupted?: boolean
  /** Set by a provider in place of all the rest. */
  error?: Failure
}

/** What a model provider is asked. */
export type Request = {
  /** The last header on record. */
  header: Header
  /** The conversation so far. With a `base`, only the messages that follow those of that request. */
  messages: Message[]
  /** A name for this request, if a later one may extend it. */
  revision?: string
  /**
   * The `revision` of the request that this one extends. Both have the same header. Only a provider that has answered
   * with `kept` is sent this.
   */
  base?: string
}

/** `agent/request-error`, a serial event. With no answer the turn fails. */
export type RequestError = {
  /** The conversation's id. */
  session: string
  /** From 1. */
  turn: number
  /** The entry that was asked. */
  provider: string
  /** The kinds of the failures that this request has had before, oldest first. */
  earlier: Fault[]
  /** What went wrong. */
  error: Failure
}

/** A request is about to be sent. */
export type RequestStarted = {
  /** Set if the request does not continue the conversation, as when it asks for a summary. */
  aside?: SideQuestion
}

/** A call whose arguments may have failed their check. */
export type RequestedCall = {
  /** Ties the call to its result. */
  id: string
  /** The tool. */
  name: string
  /** Usually an object. Arguments that are not JSON are here as a string. */
  arguments: any
}

/**
 * What a model provider returns for a `Request`. It returns null instead if it no longer has the request's `base`, and
 * is then sent the whole conversation.
 */
export type Response = {
  /** All of the text for the user. A plugin that makes a message may give `blocks` in its place. */
  content?: string
  /** What the model thought first, where it shows that. */
  reasoning?: string
  /** The tools that it asks for, in order. */
  toolCalls?: Invocation[]
  /** What the provider wants back with this message, such as signed reasoning. */
  opaque?: Opaque
  /** The parts in order, if they are not simply the reasoning, the text and then the calls. */
  blocks?: BlockInput[]
  /** What the request cost, where the provider says. */
  usage?: Usage
  /** Whether this is only the start of a reply. */
  interrupted?: boolean
  /** Set by a provider in place of all the rest. */
  error?: Failure
  /** Whether the provider has kept the request under its `revision`, and so can take the next one with a `base`. */
  kept?: boolean
}

/** The answer to `RequestError`, which has the request sent again. It is also the data of `request/retry`. */
export type Retry = {
  /** How long to wait first. */
  delayMs: number
  /** What to tell the user. */
  note: string
}

/** `Retry` as a plugin may return it. What has a default is optional. */
export type RetryInput = {
  /** How long to wait first. */
  delayMs?: number
  /** What to tell the user. */
  note?: string
}

/** `session/closed`, emitted when a conversation stops being live. */
export type SessionClosed = {
  /** The conversation's id. */
  session: string
}

/** `session/event`, emitted for each event once it is in the log. */
export type SessionEvent = {
  /** The conversation's id. */
  session: string
  /** What was logged. */
  event: AnyLogEvent
}

/** A question about a conversation's first messages. Neither it nor its answer becomes a message. */
export type SideQuestion = {
  /** How many messages it is about. */
  count: number
  /** The question. */
  text: string
}

/** Why a search passed over something. */
export type SkipReason =
  /** `.gitignore` or `.ignore` names it. */
  | 'ignored'
  /** It is a symbolic link. */
  | 'link'
  /** It is among the runtime's state or the user's credentials. */
  | 'hidden'
  /** It holds secrets. */
  | 'secret'
  /** It is not text. */
  | 'binary'
  /** It could not be opened or read to its end. */
  | 'unreadable'

/** The files and folders that a search passed over for one reason. */
export type Skipped = {
  /** Why. */
  reason: SkipReason
  /** How many. */
  count: number
  /** The first few paths. That of a folder ends in `/`. */
  examples: string[]
}

/** How far a call has come. The `tools` service reports this to the callback that its caller passes as `pace`. */
export type Stage =
  /** The entry with this id has denied the call. */
  | { denied: string }
  /** The policies have allowed the call, and its body is about to run. */
  | 'run'
  /** The body has attached these images to its result. */
  | { attached: Image[] }
  /** The body has ended or will not run, and the result is about to be returned. */
  | 'finish'

/** A step has ended. */
export type StepEnded = {
  /** From 1. */
  turn: number
  /** From 1 in each turn. */
  step: number
}

/** A step has begun. A step is one reply of the model and the tool calls in it. */
export type StepStarted = {
  /** From 1. */
  turn: number
  /** From 1 in each turn. */
  step: number
}

/** A summary takes the place of the conversation's first messages. */
export type Summary = {
  /** How many messages it replaces. */
  count: number
  /** The one message that stands for them. */
  content: string
  /** What writing it cost. */
  usage?: Usage
}

/** One item of a to-do list. */
export type Todo = {
  /** What is to be done. */
  content: string
  /** How far it is. */
  status: TodoStatus
}

/** How far an item of a to-do list is. */
export type TodoStatus =
  | 'pending'
  | 'in_progress'
  | 'completed'

/** The model has replaced its to-do list. */
export type Todos = {
  /** The whole list. */
  todos: Todo[]
}

/** A tool call has its result. */
export type ToolEnded = {
  /** The id of the call. */
  id: string
  /** The tool. */
  name: string
  /** All of the text. A plugin that makes a message may give `blocks` in its place. */
  content: string
  /** The parts in order, if there is more to them than `content` says. */
  blocks?: Block[]
  /** Whether the call failed or was denied. */
  isError: boolean
  /**
   * When the tool's body began, after any approval, in milliseconds since the Unix epoch. It is absent if the body did
   * not run, or if the turn was closed before the call had returned.
   */
  startedAt?: number
  /** When the body ended. The event's own time is later if the result had to wait for the results of earlier calls. */
  endedAt?: number
  /** The id of the entry whose policy denied the call, or failed while it checked the call. */
  deniedBy?: string
}

/**
 * `agent/tool-owners`, a serial event that is dispatched when the tools do not all fit the model's window. The tool
 * registry answers with the entry behind each tool, by the tool's name.
 */
export type ToolOwners = {}

/** A tool as the model sees it. */
export type ToolSchema = {
  /** What the model calls it by. */
  name: string
  /** What it does. */
  description: string
  /** The JSON Schema of its arguments. */
  parameters: any
}

/** `tools/changed`, emitted after tools have come or gone. */
export type ToolsChanged = {}

/**
 * `tools/wanted`, a parallel event before the tools are listed, or before a name is called unknown. A plugin that is
 * still fetching its tools can delay that by not returning yet.
 */
export type ToolsWanted = {
  /** A tool that was called and is not there. With none, all are about to be listed. */
  name: string | null
}

/** A turn has ended. */
export type TurnEnded = {
  /** From 1. */
  turn: number
  /** Why. */
  reason: EndReason
  /** What went wrong, or why the turn was rejected. */
  error?: string
}

/** A turn has begun. */
export type TurnStarted = {
  /** From 1. */
  turn: number
}

/** `agent/turn-stopping`, a serial event. With no answer the turn is complete. */
export type TurnStopping = {
  /** The conversation's id. */
  session: string
  /** From 1. */
  turn: number
  /** What the model has answered. */
  answer: string
}

/** Token counts. */
export type Usage = {
  /** All of the request. */
  input: number
  /** The part of `input` that the provider had cached. */
  cached: number
  /** The reply. */
  output: number
  /** What the request cost in US dollars, as the provider reports it or else at its list prices. */
  cost?: number
  /** The model's context window in tokens, which `input` and `output` together fill. */
  window?: number
}

/** What the user, or a plugin on the user's side, tells the model. */
export type UserMessage = {
  /** All of the text. A plugin that makes a message may give `blocks` in its place. */
  content: string
  /** The parts in order, if there is more to them than `content` says. */
  blocks?: Block[]
  /** The plugin that it is from. The user's own messages have none. */
  source?: string
}

/** `UserMessage` as a plugin may return it. What has a default is optional. */
export type UserMessageInput = {
  /** All of the text. A plugin that makes a message may give `blocks` in its place. */
  content?: string
  /** The parts in order, if there is more to them than `content` says. */
  blocks?: BlockInput[]
  /** The plugin that it is from. The user's own messages have none. */
  source?: string
}
