# This file is generated from protocol/src. To change it, edit that and run `./x generate`.
"""The agent's messages, log events and event payloads, as types."""

from typing import Any, Literal, NotRequired, TypedDict


class ToolSchema(TypedDict):
    """A tool as the model sees it."""

    name: str
    """What the model calls it by."""
    description: str
    """What it does."""
    parameters: Any
    """The JSON Schema of its arguments."""


class Header(TypedDict):
    """
    Everything in a request but its messages, and the data of `request/header`. That event is logged only when the
    header differs from the last one.
    """

    provider: NotRequired[str]
    """The id of the entry to ask. If it is empty, one that has `model` is asked."""
    model: str
    """The model's name."""
    system: str
    """The system prompt."""
    tools: list[ToolSchema]
    """What the model may call."""


class AgentRequest(TypedDict):
    """`agent/request`, a waterfall over the header of each request, before it is logged."""

    session: str
    """The conversation's id."""
    turn: int
    """From 1."""
    header: Header
    """What will be sent."""


class AgentRequestInput(TypedDict):
    """`AgentRequest` as a plugin may return it. What has a default is optional."""

    session: str
    """The conversation's id."""
    turn: NotRequired[int]
    """From 1."""
    header: Header
    """What will be sent."""


class AnyLogEvent(TypedDict):
    """One line of a conversation's log, of any type. Plugins may add types of their own."""

    seq: int
    """Counts from 0, without gaps."""
    type: str
    """Such as `turn/start`."""
    time: int
    """Milliseconds since the Unix epoch."""
    data: Any
    """Its shape depends on the type."""


ApprovalAnswer = Literal[
    # The call was approved.
    "yes",
    # The call was approved, and so were later calls of its tool.
    "always",
    # An earlier `always` covered the call.
    "remembered",
    # The call was refused.
    "no",
    # Nobody answered.
    "none",
]
"""How an approval was decided."""


class ApprovalAsked(TypedDict):
    """A call is waiting for approval."""

    id: str
    """The id of the call."""
    name: str
    """The tool."""


class ApprovalDecided(TypedDict):
    """A call has been approved or refused."""

    id: str
    """The id of the call."""
    approved: bool
    """Whether the call may run."""
    answer: ApprovalAnswer
    """How that was decided."""


class CheckedCall(TypedDict):
    """A call whose arguments have been checked. These are the ones that the tool's body gets."""

    id: str
    """Ties the call to its result."""
    name: str
    """The tool."""
    arguments: dict[str, Any]
    """The arguments, as an object."""


class ApprovalPreview(TypedDict):
    """`approval/preview`, a serial event. Whoever knows what a call would change answers with that."""

    call: CheckedCall
    """What is about to run."""


class Change(TypedDict):
    """A change to a file."""

    path: str
    """The file."""
    diff: str
    """All of the change, as the hunks of a unified diff."""


class ApprovalRequest(TypedDict):
    """`approval/request`, a serial event. With no answer the call is denied."""

    session: NotRequired[str]
    """The conversation whose user is asked. For a subagent's call, that is the root."""
    call: CheckedCall
    """What is about to run."""
    warning: NotRequired[str]
    """A danger that a person must see. No blanket approval covers such a call."""
    change: NotRequired[Change]
    """What to show in place of the arguments."""


class ApprovalWarning(TypedDict):
    """`approval/warning`, a serial event. Any answer makes the call need approval."""

    call: CheckedCall
    """What is about to run."""


class Image(TypedDict):
    """A reference to an image. The bytes are never part of a message."""

    sha256: str
    """The SHA-256 of the bytes, in hexadecimal."""
    mediaType: str
    """Such as `image/png`."""
    width: int
    """In pixels."""
    height: int
    """In pixels."""


Opaque = TypedDict(
    "Opaque",
    {
        # The protocol and the model that it came from. No other is sent it.
        "from": str,
        # Its shape depends on the provider's API.
        "data": Any,
    },
)
"""Data that means something to one model alone."""


class Invocation(TypedDict):
    """A call that the model asked for."""

    id: str
    """Ties the call to its result."""
    name: str
    """The tool."""
    arguments: str
    """The arguments as the model's own text, which may not be JSON."""
    signed: NotRequired[Opaque]
    """What the provider has signed, and wants back with this call."""


class BlockText(TypedDict):
    """Text for the user or the model to read."""

    type: Literal["text"]
    text: str
    """The text."""


class BlockImage(Image):
    """An image, by reference."""

    type: Literal["image"]


class BlockReasoning(TypedDict):
    """What a model thought before it went on."""

    type: Literal["reasoning"]
    text: str
    """As much of it as the provider shows."""
    signed: NotRequired[Opaque]
    """What the provider has signed, and wants back with this block."""


class BlockToolCall(Invocation):
    """A tool that the model asks for."""

    type: Literal["tool-call"]


Block = BlockText | BlockImage | BlockReasoning | BlockToolCall
"""One part of a message."""


class ImageInput(TypedDict):
    """`Image` as a plugin may return it. What has a default is optional."""

    sha256: str
    """The SHA-256 of the bytes, in hexadecimal."""
    mediaType: str
    """Such as `image/png`."""
    width: NotRequired[int]
    """In pixels."""
    height: NotRequired[int]
    """In pixels."""


class BlockInputText(TypedDict):
    """Text for the user or the model to read."""

    type: Literal["text"]
    text: str
    """The text."""


class BlockInputImage(ImageInput):
    """An image, by reference."""

    type: Literal["image"]


class BlockInputReasoning(TypedDict):
    """What a model thought before it went on."""

    type: Literal["reasoning"]
    text: str
    """As much of it as the provider shows."""
    signed: NotRequired[Opaque]
    """What the provider has signed, and wants back with this block."""


class BlockInputToolCall(Invocation):
    """A tool that the model asks for."""

    type: Literal["tool-call"]


BlockInput = BlockInputText | BlockInputImage | BlockInputReasoning | BlockInputToolCall
"""`Block` as a plugin may return it. What has a default is optional."""


class Chunk(TypedDict):
    """
    A piece of a reply that is still arriving, and the data of `assistant/chunk`. One such event holds what arrived
    within 40 ms.
    """

    content: NotRequired[str]
    """More of the reply's text."""
    reasoning: NotRequired[str]
    """More of its reasoning."""


class CompactionKeep(TypedDict):
    """
    `compaction/keep`, a waterfall before a conversation is shortened. Listeners add what the model must go on seeing
    word for word.
    """

    session: str
    """The conversation's id."""
    texts: list[str]
    """
    Texts that are added to a summary. The first line of each says what it is. If not all fit, the later ones are kept
    and the others are named.
    """
    tools: list[str]
    """The tools whose results are not pruned."""


Consent = Literal[
    # Run this call.
    True,
    # Run this call, and later calls of its tool in this conversation.
    "always",
    # Do not run it.
    False,
]
"""The answer to `ApprovalRequest`. Exactly `true` or `"always"` approves, and all else refuses."""


class Danger(TypedDict):
    """The answer to `ApprovalWarning`. It makes the call need approval, even with no `warning`."""

    warning: NotRequired[str]
    """A danger that the user must be shown. No blanket approval covers a call that has one."""


class DecisionAllow(TypedDict):
    """What `next` returns if no later policy objects. Returning it without calling `next` denies the call."""

    decision: Literal["allow"]


class DecisionDeny(TypedDict):
    """The call is not allowed."""

    decision: Literal["deny"]
    reason: str
    """What the model is told."""


class DecisionFail(TypedDict):
    """The call is not forbidden, but it is wrong and could not work as it is."""

    decision: Literal["fail"]
    reason: str
    """What the model is told."""


Decision = DecisionAllow | DecisionDeny | DecisionFail
"""The answer to `PreExecute`."""


EndReason = Literal[
    # The model answered.
    "completed",
    # The turn reached its limit of steps.
    "max-steps",
    # It was cancelled.
    "cancelled",
    # A listener on `agent/pre-step` refused to go on.
    "rejected",
    # It failed.
    "error",
    # The program or the loop stopped before the turn had ended.
    "interrupted",
]
"""Why a turn ended."""


class Execute(TypedDict):
    """`tools/execute`, a frozen waterfall around a tool's body."""

    call: CheckedCall
    """What is running."""


Fault = Literal[
    # The server is busy, broken or out of reach, and may not be later.
    "transient",
    # The request does not fit the model's window.
    "overflow",
    # The reply reached its limit of tokens.
    "length",
    # Asking again would not help.
    "final",
]
"""The kinds of `Failure`."""


class Failure(TypedDict):
    """Why a request has no reply, and the data of `request/error`."""

    code: Fault
    """What can be done about it."""
    message: str
    """What to tell the user."""
    retryAfterMs: NotRequired[int]
    """How long the server asked to be left alone."""


SkipReason = Literal[
    # `.gitignore` or `.ignore` names it.
    "ignored",
    # It is a symbolic link.
    "link",
    # It is among the runtime's state or the user's credentials.
    "hidden",
    # It holds secrets.
    "secret",
    # It is not text.
    "binary",
    # It could not be opened or read to its end.
    "unreadable",
]
"""Why a search passed over something."""


class Skipped(TypedDict):
    """The files and folders that a search passed over for one reason."""

    reason: SkipReason
    """Why."""
    count: int
    """How many."""
    examples: list[str]
    """The first few paths. That of a folder ends in `/`."""


class FilesSkipped(TypedDict):
    """`files/skipped`, a parallel event that is dispatched before a search returns."""

    skipped: list[Skipped]
    """One item for each reason."""


class RequestedCall(TypedDict):
    """A call whose arguments may have failed their check."""

    id: str
    """Ties the call to its result."""
    name: str
    """The tool."""
    arguments: Any
    """Usually an object. Arguments that are not JSON are here as a string."""


class Finished(TypedDict):
    """`tools/result`, emitted for every call, even one that was denied and did not run."""

    call: RequestedCall
    """What was asked for. Arguments that are not JSON are here as a string."""
    content: str
    """What the model is told."""
    isError: bool
    """Whether the call failed or was denied."""


ForkPoint = TypedDict(
    "ForkPoint",
    {
        # That conversation's id.
        "from": str,
    },
)
"""The events before this one were copied from another conversation."""


class UserMessageInput(TypedDict):
    """`UserMessage` as a plugin may return it. What has a default is optional."""

    content: NotRequired[str]
    """All of the text. A plugin that makes a message may give `blocks` in its place."""
    blocks: NotRequired[list[BlockInput]]
    """The parts in order, if there is more to them than `content` says."""
    source: NotRequired[str]
    """The plugin that it is from. The user's own messages have none."""


class GoOn(TypedDict):
    """The answer to `TurnStopping`, which asks for another step."""

    messages: NotRequired[list[UserMessageInput]]
    """What that step starts with."""


class InWorkspace(TypedDict):
    """
    `agent/workspace`, a parallel event before each step of a conversation that has a workspace of its own. A plugin
    that adds to the prompt from the workspace's files does so now.
    """

    realm: str
    """The realm of the calls that work there. The listener runs in it, so `fs.workspace` gives the folder."""


class TurnStarted(TypedDict):
    """A turn has begun."""

    turn: int
    """From 1."""


class TurnEnded(TypedDict):
    """A turn has ended."""

    turn: int
    """From 1."""
    reason: EndReason
    """Why."""
    error: NotRequired[str]
    """What went wrong, or why the turn was rejected."""


class StepStarted(TypedDict):
    """A step has begun. A step is one reply of the model and the tool calls in it."""

    turn: int
    """From 1."""
    step: int
    """From 1 in each turn."""


class StepEnded(TypedDict):
    """A step has ended."""

    turn: int
    """From 1."""
    step: int
    """From 1 in each turn."""


class UserMessage(TypedDict):
    """What the user, or a plugin on the user's side, tells the model."""

    content: str
    """All of the text. A plugin that makes a message may give `blocks` in its place."""
    blocks: NotRequired[list[Block]]
    """The parts in order, if there is more to them than `content` says."""
    source: NotRequired[str]
    """The plugin that it is from. The user's own messages have none."""


class SideQuestion(TypedDict):
    """A question about a conversation's first messages. Neither it nor its answer becomes a message."""

    count: int
    """How many messages it is about."""
    text: str
    """The question."""


class RequestStarted(TypedDict):
    """A request is about to be sent."""

    aside: NotRequired[SideQuestion]
    """Set if the request does not continue the conversation, as when it asks for a summary."""


class Retry(TypedDict):
    """The answer to `RequestError`, which has the request sent again. It is also the data of `request/retry`."""

    delayMs: int
    """How long to wait first."""
    note: str
    """What to tell the user."""


class Usage(TypedDict):
    """Token counts."""

    input: int
    """All of the request."""
    cached: int
    """The part of `input` that the provider had cached."""
    output: int
    """The reply."""
    cost: NotRequired[float]
    """What the request cost in US dollars, as the provider reports it or else at its list prices."""
    window: NotRequired[int]
    """The model's context window in tokens, which `input` and `output` together fill."""


class Reply(TypedDict):
    """What a model answers."""

    content: str
    """All of the text for the user. A plugin that makes a message may give `blocks` in its place."""
    reasoning: NotRequired[str]
    """What the model thought first, where it shows that."""
    toolCalls: NotRequired[list[Invocation]]
    """The tools that it asks for, in order."""
    opaque: NotRequired[Opaque]
    """What the provider wants back with this message, such as signed reasoning."""
    blocks: NotRequired[list[Block]]
    """The parts in order, if they are not simply the reasoning, the text and then the calls."""
    usage: NotRequired[Usage]
    """What the request cost, where the provider says."""
    interrupted: NotRequired[bool]
    """Whether this is only the start of a reply."""
    error: NotRequired[Failure]
    """Set by a provider in place of all the rest."""


class ToolEnded(TypedDict):
    """A tool call has its result."""

    id: str
    """The id of the call."""
    name: str
    """The tool."""
    content: str
    """All of the text. A plugin that makes a message may give `blocks` in its place."""
    blocks: NotRequired[list[Block]]
    """The parts in order, if there is more to them than `content` says."""
    isError: bool
    """Whether the call failed or was denied."""
    startedAt: NotRequired[int]
    """
    When the tool's body began, after any approval, in milliseconds since the Unix epoch. It is absent if the body did
    not run, or if the turn was closed before the call had returned.
    """
    endedAt: NotRequired[int]
    """When the body ended. The event's own time is later if the result had to wait for the results of earlier calls."""
    deniedBy: NotRequired[str]
    """The id of the entry whose policy denied the call, or failed while it checked the call."""


Prune = TypedDict(
    "Prune",
    {
        # How many messages it covers, from the first.
        "count": int,
        # A tool's result among them that has more bytes than this is replaced. Its images count too.
        "over": int,
        # What replaces it.
        "content": str,
        # The tools whose results are left alone.
        "except": NotRequired[list[str]],
    },
)
"""Old tool results are no longer shown to the model."""


class Summary(TypedDict):
    """A summary takes the place of the conversation's first messages."""

    count: int
    """How many messages it replaces."""
    content: str
    """The one message that stands for them."""
    usage: NotRequired[Usage]
    """What writing it cost."""


class Note(TypedDict):
    """
    State that a plugin keeps in the log, and that no model sees. The key `model` holds `{provider, name?, origins}`,
    which is the model that the user named for the conversation. The key `workspace` holds the folder that the
    conversation was given. The keys `skills` and `instructions` list the names of what has been loaded, and
    `skills/NAME` and `instructions/NAME` hold its `{text}`.
    """

    key: str
    """The last note with a key stands."""
    value: Any
    """Null removes the note."""


TodoStatus = Literal[
    "pending",
    "in_progress",
    "completed",
]
"""How far an item of a to-do list is."""


class Todo(TypedDict):
    """One item of a to-do list."""

    content: str
    """What is to be done."""
    status: TodoStatus
    """How far it is."""


class Todos(TypedDict):
    """The model has replaced its to-do list."""

    todos: list[Todo]
    """The whole list."""


class LogEventTurnStart(TypedDict):
    seq: int
    type: Literal["turn/start"]
    time: int
    data: TurnStarted


class LogEventTurnEnd(TypedDict):
    seq: int
    type: Literal["turn/end"]
    time: int
    data: TurnEnded


class LogEventStepStart(TypedDict):
    seq: int
    type: Literal["step/start"]
    time: int
    data: StepStarted


class LogEventStepEnd(TypedDict):
    seq: int
    type: Literal["step/end"]
    time: int
    data: StepEnded


class LogEventUserMessage(TypedDict):
    seq: int
    type: Literal["user/message"]
    time: int
    data: UserMessage


class LogEventRequestHeader(TypedDict):
    seq: int
    type: Literal["request/header"]
    time: int
    data: Header


class LogEventRequestStart(TypedDict):
    seq: int
    type: Literal["request/start"]
    time: int
    data: RequestStarted


class LogEventRequestError(TypedDict):
    seq: int
    type: Literal["request/error"]
    time: int
    data: Failure


class LogEventRequestRetry(TypedDict):
    seq: int
    type: Literal["request/retry"]
    time: int
    data: Retry


class LogEventAssistantChunk(TypedDict):
    seq: int
    type: Literal["assistant/chunk"]
    time: int
    data: Chunk


class LogEventAssistantMessage(TypedDict):
    seq: int
    type: Literal["assistant/message"]
    time: int
    data: Reply


class LogEventToolCall(TypedDict):
    seq: int
    type: Literal["tool/call"]
    time: int
    data: Invocation


class LogEventToolResult(TypedDict):
    seq: int
    type: Literal["tool/result"]
    time: int
    data: ToolEnded


class LogEventApprovalRequest(TypedDict):
    seq: int
    type: Literal["approval/request"]
    time: int
    data: ApprovalAsked


class LogEventApprovalDecision(TypedDict):
    seq: int
    type: Literal["approval/decision"]
    time: int
    data: ApprovalDecided


class LogEventCompactionPrune(TypedDict):
    seq: int
    type: Literal["compaction/prune"]
    time: int
    data: Prune


class LogEventCompactionSummary(TypedDict):
    seq: int
    type: Literal["compaction/summary"]
    time: int
    data: Summary


class LogEventSessionNote(TypedDict):
    seq: int
    type: Literal["session/note"]
    time: int
    data: Note


class LogEventSessionFork(TypedDict):
    seq: int
    type: Literal["session/fork"]
    time: int
    data: ForkPoint


class LogEventTodoWrite(TypedDict):
    seq: int
    type: Literal["todo/write"]
    time: int
    data: Todos


LogEvent = (
    LogEventTurnStart
    | LogEventTurnEnd
    | LogEventStepStart
    | LogEventStepEnd
    | LogEventUserMessage
    | LogEventRequestHeader
    | LogEventRequestStart
    | LogEventRequestError
    | LogEventRequestRetry
    | LogEventAssistantChunk
    | LogEventAssistantMessage
    | LogEventToolCall
    | LogEventToolResult
    | LogEventApprovalRequest
    | LogEventApprovalDecision
    | LogEventCompactionPrune
    | LogEventCompactionSummary
    | LogEventSessionNote
    | LogEventSessionFork
    | LogEventTodoWrite
)
"""An `AnyLogEvent` of one of the agent's own types. Its `type` decides its `data`."""


class Outcome(TypedDict):
    """The result of a tool call, as the model is told it."""

    id: str
    """The id of the call."""
    name: str
    """The tool."""
    content: str
    """All of the text. A plugin that makes a message may give `blocks` in its place."""
    blocks: NotRequired[list[Block]]
    """The parts in order, if there is more to them than `content` says."""
    isError: bool
    """Whether the call failed or was denied."""


class MessageUser(UserMessage):
    """From `user/message`."""

    role: Literal["user"]


class MessageAssistant(Reply):
    """From `assistant/message`."""

    role: Literal["assistant"]


class MessageTool(Outcome):
    """From `tool/result`."""

    role: Literal["tool"]


Message = MessageUser | MessageAssistant | MessageTool
"""One message, as a model provider gets it."""


class Output(TypedDict):
    """The answer to `Execute`."""

    content: str
    """What the body returned."""
    isError: bool
    """Whether it failed."""


class OutputInput(TypedDict):
    """`Output` as a plugin may return it. What has a default is optional."""

    content: str
    """What the body returned."""
    isError: NotRequired[bool]
    """Whether it failed."""


class PostExecute(TypedDict):
    """`tools/post-execute`, a waterfall over the result of each body that ran."""

    call: CheckedCall
    """What ran."""
    content: str
    """What the model will be told."""
    isError: bool
    """Whether the body failed."""


class PreAppend(TypedDict):
    """
    `session/pre-append`, a waterfall over an event's data before it is logged, and so before a model can see it. It is
    not dispatched for steps, approvals, the model's output or tools. A tool's result has been through
    `tools/post-execute` instead.
    """

    session: str
    """The conversation's id."""
    type: str
    """Such as `user/message`."""
    data: Any
    """What will be logged."""


class PreExecute(TypedDict):
    """
    `tools/pre-execute`, a frozen waterfall. The body runs only if the chain reaches its end. To let the call go on, a
    listener returns what `next` returns. To stop it, it returns `deny` or `fail`.
    """

    call: CheckedCall
    """What is about to run."""


class PreStep(TypedDict):
    """`agent/pre-step`, a waterfall over what a step adds to the conversation."""

    session: str
    """The conversation's id."""
    turn: int
    """From 1."""
    step: int
    """From 1 in each turn."""
    messages: list[UserMessage]
    """Each is logged as a `user/message`."""
    reject: NotRequired[str]
    """Ends the turn for this reason, with no step and none of the messages."""


class PreStepInput(TypedDict):
    """`PreStep` as a plugin may return it. What has a default is optional."""

    session: str
    """The conversation's id."""
    turn: int
    """From 1."""
    step: int
    """From 1 in each turn."""
    messages: list[UserMessageInput]
    """Each is logged as a `user/message`."""
    reject: NotRequired[str]
    """Ends the turn for this reason, with no step and none of the messages."""


class PreviewError(TypedDict):
    """It would fail, so nobody need be asked."""

    error: str
    """What the model is told."""


Preview = Change | PreviewError
"""The answer to `ApprovalPreview`."""


class Question(TypedDict):
    """`user/question`, a serial event. A front end answers with what the user wrote."""

    session: NotRequired[str]
    """The conversation whose user is asked."""
    question: str
    """What to ask."""
    options: list[str]
    """Answers to pick from. The user may write another."""


class Request(TypedDict):
    """What a model provider is asked."""

    header: Header
    """The last header on record."""
    messages: list[Message]
    """The conversation so far. With a `base`, only the messages that follow those of that request."""
    revision: NotRequired[str]
    """A name for this request, if a later one may extend it."""
    base: NotRequired[str]
    """
    The `revision` of the request that this one extends. Both have the same header. Only a provider that has answered
    with `kept` is sent this.
    """


class Replayed(TypedDict):
    """One request, as `sessions.replay` rebuilds it from the log."""

    seq: int
    """The seq of its `request/start`."""
    turn: int
    """The turn that it was made in."""
    step: int | None
    """Its step. A request between turns, as for `/compact`, has none."""
    request: Request
    """What the model was asked."""


class RequestError(TypedDict):
    """`agent/request-error`, a serial event. With no answer the turn fails."""

    session: str
    """The conversation's id."""
    turn: int
    """From 1."""
    provider: str
    """The entry that was asked."""
    earlier: list[Fault]
    """The kinds of the failures that this request has had before, oldest first."""
    error: Failure
    """What went wrong."""


class Response(TypedDict):
    """
    What a model provider returns for a `Request`. It returns null instead if it no longer has the request's `base`, and
    is then sent the whole conversation.
    """

    content: NotRequired[str]
    """All of the text for the user. A plugin that makes a message may give `blocks` in its place."""
    reasoning: NotRequired[str]
    """What the model thought first, where it shows that."""
    toolCalls: NotRequired[list[Invocation]]
    """The tools that it asks for, in order."""
    opaque: NotRequired[Opaque]
    """What the provider wants back with this message, such as signed reasoning."""
    blocks: NotRequired[list[BlockInput]]
    """The parts in order, if they are not simply the reasoning, the text and then the calls."""
    usage: NotRequired[Usage]
    """What the request cost, where the provider says."""
    interrupted: NotRequired[bool]
    """Whether this is only the start of a reply."""
    error: NotRequired[Failure]
    """Set by a provider in place of all the rest."""
    kept: NotRequired[bool]
    """Whether the provider has kept the request under its `revision`, and so can take the next one with a `base`."""


class RetryInput(TypedDict):
    """`Retry` as a plugin may return it. What has a default is optional."""

    delayMs: NotRequired[int]
    """How long to wait first."""
    note: NotRequired[str]
    """What to tell the user."""


class SessionClosed(TypedDict):
    """`session/closed`, emitted when a conversation stops being live."""

    session: str
    """The conversation's id."""


class SessionEvent(TypedDict):
    """`session/event`, emitted for each event once it is in the log."""

    session: str
    """The conversation's id."""
    event: AnyLogEvent
    """What was logged."""


class StageDenied(TypedDict):
    """The entry with this id has denied the call."""

    denied: str


class StageAttached(TypedDict):
    """The body has attached these images to its result."""

    attached: list[Image]


Stage = StageDenied | StageAttached | Literal["run", "finish"]
"""How far a call has come. The `tools` service reports this to the callback that its caller passes as `pace`."""


class ToolOwners(TypedDict):
    """
    `agent/tool-owners`, a serial event that is dispatched when the tools do not all fit the model's window. The tool
    registry answers with the entry behind each tool, by the tool's name.
    """


class ToolsChanged(TypedDict):
    """`tools/changed`, emitted after tools have come or gone."""


class ToolsWanted(TypedDict):
    """
    `tools/wanted`, a parallel event before the tools are listed, or before a name is called unknown. A plugin that is
    still fetching its tools can delay that by not returning yet.
    """

    name: str | None
    """A tool that was called and is not there. With none, all are about to be listed."""


class TurnStopping(TypedDict):
    """`agent/turn-stopping`, a serial event. With no answer the turn is complete."""

    session: str
    """The conversation's id."""
    turn: int
    """From 1."""
    answer: str
    """What the model has answered."""
