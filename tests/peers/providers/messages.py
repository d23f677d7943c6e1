"""Anthropic's Messages API."""

import json
import re

import jsonschema
import rules
from anthropic.types import RawMessageStreamEvent
from anthropic.types.message_create_params import MessageCreateParamsStreaming
from pydantic import TypeAdapter
from rules import halves, require, sign
from sdk_types import check_type

EVENT = TypeAdapter(RawMessageStreamEvent)


def blocks(content):
    """Content as a list of blocks without cache markers. Neither difference counts as a change, says pi-ai."""
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    return [{key: value for key, value in block.items() if key != "cache_control"} for block in content]


def signature(body, earlier_messages, earlier_blocks, thinking):
    """Binds a thinking block to all that precedes it, as the SDK's `BetaThinkingBlockBindingParam` describes."""
    history = [(message["role"], blocks(message["content"])) for message in earlier_messages]
    prompt = blocks(body.get("system", [])), blocks(body.get("tools", []))
    return sign("anthropic", body["model"], prompt, history, earlier_blocks, thinking)


class Anthropic:
    def is_authorized(self, headers, key):
        return headers["x-api-key"] == key and headers["anthropic-version"] == "2023-06-01"

    def error(self, refusal):
        return {"type": "error", "error": {"type": "invalid_request_error", "message": refusal.message}}

    def check(self, body):
        # Anthropic refuses unknown fields, says pi-ai.
        check_type(body, MessageCreateParamsStreaming)
        for tool in body.get("tools", []):
            self.check_tool(tool["name"], tool["input_schema"])
        for block in blocks(body.get("system", [])):
            self.check_block(body, block)
        for index, message in enumerate(body["messages"]):
            # pi-ai leaves out empty messages and blank text for this reason.
            require(message["content"], f"messages.{index}: all messages must have non-empty content")
            for block in blocks(message["content"]):
                self.check_block(body, block)
            self.check_thinking(body, index)
        self.check_calls(body["messages"])

    def check_tool(self, name, schema):
        # pi-ai: a schema is read in the dialect that it declares.
        rules.check_tool(name, schema, jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator))
        # anthropics/claude-code 44788.
        banned = schema.keys() & {"oneOf", "allOf", "anyOf"}
        require(not banned, f"{name}: input_schema does not support oneOf, allOf, or anyOf at the top level")
        # n8n-io/n8n 30590.
        for key in schema.get("properties", {}):
            require(re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", key), f"{name}: Property keys should match pattern: {key}")

    def check_block(self, body, block):
        # pi-ai records the rules for text, ids and error results.
        if block["type"] == "text":
            require(block["text"].strip(), "text content blocks must contain non-whitespace text")
        elif block["type"] == "image":
            rules.check_image(body["model"], block["source"]["media_type"], block["source"]["data"])
        elif block["type"] == "tool_use":
            require(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", block["id"]), "tool_use.id: String should match pattern")
        elif block["type"] == "tool_result" and isinstance(block.get("content"), list):
            for part in block["content"]:
                require(part["type"] == "text" or not block.get("is_error"), "An error result may hold only text")
                self.check_block(body, part)

    def check_thinking(self, body, index):
        # `ThinkingBlockParam`: blocks must come back unmodified and in their order.
        content = blocks(body["messages"][index]["content"])
        for at, block in enumerate(content):
            if block["type"] in ("thinking", "redacted_thinking"):
                expected = signature(body, body["messages"][:index], content[:at], block.get("thinking"))
                found = block.get("signature", block.get("data"))
                require(found == expected, f"messages.{index}.content.{at}: Invalid `signature` in `thinking` block")

    def check_calls(self, messages):
        # pi-ai: the results of all calls must come first in the next message.
        calls = []
        for index, message in enumerate([*messages, {"content": []}]):
            content = blocks(message["content"])
            first = [block.get("tool_use_id", "") for block in content[: len(calls)]]
            require(sorted(first) == sorted(calls), f"messages.{index}: `tool_use` ids without `tool_result` blocks")
            is_stray = any(block["type"] == "tool_result" for block in content[len(calls) :])
            require(not is_stray, f"messages.{index}: unexpected `tool_use_id` found in `tool_result` blocks")
            calls = [block["id"] for block in content if block["type"] == "tool_use"]

    def stream(self, body, reply):
        for data in self.events(body, reply):
            EVENT.validate_python(data)
            yield rules.event(data, named=True)
            if data["type"] == "message_start":
                yield rules.event({"type": "ping"}, named=True)

    def content(self, body, reply):
        """Thinking comes both before and after the text, so a client that sorts blocks by kind is refused."""
        thinking = {"type": "thinking", "thinking": reply.thought}
        thinking["signature"] = signature(body, body["messages"], [], reply.thought)
        content = [thinking, {"type": "text", "text": reply.text}]
        if reply.calls:
            content.append({"type": "redacted_thinking", "data": signature(body, body["messages"], content, None)})
        for index, (name, arguments) in enumerate(reply.calls):
            content.append({"type": "tool_use", "id": f"toolu_{reply.id(index)}", "name": name, "input": arguments})
        return content

    def events(self, body, reply):
        usage = {"input_tokens": reply.input_tokens - reply.cached_tokens, "output_tokens": 1}
        usage |= {"cache_read_input_tokens": reply.cached_tokens, "cache_creation_input_tokens": 0}
        message = {"id": f"msg_{reply.id('message')}", "type": "message", "role": "assistant", "model": body["model"]}
        yield {"type": "message_start", "message": message | {"content": [], "stop_reason": None, "usage": usage}}
        for index, block in enumerate(self.content(body, reply)):
            empty, deltas = self.split(block)
            yield {"type": "content_block_start", "index": index, "content_block": block | empty}
            for delta in deltas:
                yield {"type": "content_block_delta", "index": index, "delta": delta}
            yield {"type": "content_block_stop", "index": index}
        delta = {"stop_reason": "tool_use" if reply.calls else "end_turn", "stop_sequence": None}
        yield {"type": "message_delta", "delta": delta, "usage": {"output_tokens": reply.output_tokens}}
        yield {"type": "message_stop"}

    def split(self, block):
        """The fields that are empty when a block starts, and the deltas that fill them."""
        match block["type"]:
            case "thinking":
                deltas = [{"type": "thinking_delta", "thinking": piece} for piece in halves(block["thinking"])]
                deltas.append({"type": "signature_delta", "signature": block["signature"]})
                return {"thinking": "", "signature": ""}, deltas
            case "text":
                return {"text": ""}, [{"type": "text_delta", "text": piece} for piece in halves(block["text"])]
            case "tool_use":
                pieces = ["", *halves(json.dumps(block["input"]))]
                return {"input": {}}, [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
        return {}, []
