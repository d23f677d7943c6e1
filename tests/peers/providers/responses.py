"""OpenAI's Responses API."""

import json

import rules
from openai.types.responses import ResponseStreamEvent
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming
from pydantic import TypeAdapter
from rules import halves, require, sign
from sdk_types import check_type

EVENT = TypeAdapter(ResponseStreamEvent)


class OpenAI:
    def is_authorized(self, headers, key):
        return headers["authorization"] == f"Bearer {key}"

    def error(self, refusal):
        return {"error": {"message": refusal.message, "type": "invalid_request_error", "param": None, "code": None}}

    def check(self, body):
        # OpenAI refuses unknown fields: p-e-w/waidrin 29.
        check_type(body, ResponseCreateParamsStreaming)
        rules.check_tool_count(body.get("tools", []))
        for tool in body.get("tools", []):
            name, schema = tool["name"], tool["parameters"]
            rules.check_tool(name, schema)
            rules.check_array_items(name, schema)
            # nspady/google-calendar-mcp 39 and feigeCode/navop 247.
            banned = schema.keys() & {"oneOf", "anyOf", "allOf", "enum", "const", "not"}
            require(not banned, f"Invalid schema for function '{name}': {banned} at the top level")
        items = body["input"] if isinstance(body["input"], list) else []
        self.check_calls(items)
        self.check_reasoning(items)
        for item in items:
            parts = item.get("content") or item.get("output")
            for part in parts if isinstance(parts, list) else []:
                if part["type"] == "input_image":
                    rules.check_image_url(body["model"], part["image_url"])

    def check_calls(self, items):
        # pi-ai records the limit on ids, their prefix, and that each call needs its output.
        unanswered = set()
        for item in items:
            if item.get("type") == "function_call":
                require(len(item["call_id"]) <= 64, "Invalid 'call_id': string too long")
                require(item.get("id", "fc").startswith("fc"), "Invalid 'id': expected an ID that begins with 'fc'")
                unanswered.add(item["call_id"])
            elif item.get("type") == "function_call_output":
                require(item["call_id"] in unanswered, "No tool call found for function call output")
                unanswered.remove(item["call_id"])
        require(not unanswered, f"No tool output found for function call {unanswered}")

    def check_reasoning(self, items):
        seen = set()
        for item, following in zip(items, [*items[1:], {}], strict=False):
            id = item.get("id") or ""
            if item.get("type") == "reasoning":
                # vercel/ai 7543. This mock stores nothing, whatever `store` says.
                content = item.get("encrypted_content")
                require(content, f"Item with id '{id}' not found. Items are not persisted when `store` is false", 404)
                # `ResponseReasoningItemParam` warns that only the finished item has all of the content.
                require(content == sign("openai", id), f"The encrypted content for item {id} could not be verified")
                # OpenHands/software-agent-sdk 2178.
                is_followed = following.get("type") == "function_call" or following.get("role") == "assistant"
                require(is_followed, f"Item '{id}' was provided without its required following item")
                seen.add(id)
            elif id:
                # pi-ai: OpenAI knows which items came with which reasoning. Here their ids share the middle part.
                reasoning = "rs_" + id.partition("_")[2][:24]
                require(reasoning in seen, f"Item '{id}' was provided without its required 'reasoning' item")

    def stream(self, body, reply):
        for number, data in enumerate(self.events(body, reply)):
            data["sequence_number"] = number
            EVENT.validate_python(data)
            yield rules.event(data, named=True)

    def events(self, body, reply):
        response = {"id": f"resp_{reply.id('response')}", "object": "response", "created_at": 1, "model": body["model"]}
        response |= {"output": [], "parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
        yield {"type": "response.created", "response": response | {"status": "in_progress"}}
        output = self.output(reply)
        for index, item in enumerate(output):
            yield from self.item_events(item, index)
        usage = {
            "input_tokens": reply.input_tokens,
            "input_tokens_details": {"cached_tokens": reply.cached_tokens, "cache_write_tokens": 0},
            "output_tokens": reply.output_tokens,
            "output_tokens_details": {"reasoning_tokens": 20},
            "total_tokens": reply.input_tokens + reply.output_tokens,
        }
        response |= {"status": "completed", "output": output, "usage": usage}
        yield {"type": "response.completed", "response": response}

    def output(self, reply):
        id = reply.id("items")
        reasoning = {"type": "reasoning", "id": f"rs_{id}", "encrypted_content": sign("openai", f"rs_{id}")}
        reasoning["summary"] = [{"type": "summary_text", "text": reply.thought}]
        message = {"type": "message", "id": f"msg_{id}", "role": "assistant", "status": "completed"}
        message["phase"] = "commentary" if reply.calls else "final_answer"
        message["content"] = [{"type": "output_text", "text": reply.text, "annotations": [], "logprobs": []}]
        calls = [
            {"type": "function_call", "id": f"fc_{id}{index}", "call_id": f"call_{reply.id(index)}"}
            | {"name": name, "arguments": json.dumps(arguments), "status": "completed"}
            for index, (name, arguments) in enumerate(reply.calls)
        ]
        return [reasoning, message, *calls]

    def item_events(self, item, index):
        def about(kind, **fields):
            return {"type": f"response.{kind}", "item_id": item["id"], "output_index": index, **fields}

        def added(**unfinished):
            return {"type": "response.output_item.added", "output_index": index, "item": item | unfinished}

        if item["type"] == "reasoning":
            [part] = item["summary"]
            yield added(summary=[], encrypted_content=item["encrypted_content"][:20])
            yield about("reasoning_summary_part.added", summary_index=0, part=part | {"text": ""})
            for piece in halves(part["text"]):
                yield about("reasoning_summary_text.delta", summary_index=0, delta=piece)
            yield about("reasoning_summary_text.done", summary_index=0, text=part["text"])
            yield about("reasoning_summary_part.done", summary_index=0, part=part)
        elif item["type"] == "message":
            [part] = item["content"]
            yield added(content=[], status="in_progress")
            yield about("content_part.added", content_index=0, part=part | {"text": ""})
            for piece in halves(part["text"]):
                yield about("output_text.delta", content_index=0, delta=piece, logprobs=[])
            yield about("output_text.done", content_index=0, text=part["text"], logprobs=[])
            yield about("content_part.done", content_index=0, part=part)
        else:
            yield added(arguments="", status="in_progress")
            for piece in halves(item["arguments"]):
                yield about("function_call_arguments.delta", delta=piece)
            yield about("function_call_arguments.done", name=item["name"], arguments=item["arguments"])
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
