"""The four services that speak a dialect of `chat/completions`. Each imports its SDK only when it is asked."""

import json
import re

import jsonschema
import rules
from rules import halves, require, sign
from sdk_types import check_type


def without(record, *names):
    return {name: value for name, value in record.items() if name not in names}


def parts(message, kind):
    content = message.get("content")
    return [part for part in content if part["type"] == kind] if isinstance(content, list) else []


def functions(body):
    return [(tool["function"]["name"], tool["function"].get("parameters")) for tool in body.get("tools") or []]


class Chat:
    """What the dialects share. A subclass adds `check_types`, `check_rules` and `chunks`."""

    dialect = jsonschema.Draft202012Validator
    image_limit = None

    def is_authorized(self, headers, key):
        return headers["authorization"] == f"Bearer {key}"

    def error(self, refusal):
        return {"error": {"message": refusal.message, "type": "invalid_request_error"}}

    def check(self, body):
        self.check_types(body)
        for name, schema in functions(body):
            if schema is not None:
                rules.check_tool(name, schema, self.dialect)
        # mistral-common's validator and pi-ai: each call has one result, which follows it at once.
        unanswered = []
        for message in body["messages"]:
            if message["role"] == "tool":
                require(message["tool_call_id"] in unanswered, "Unexpected tool call id in tool results")
                unanswered.remove(message["tool_call_id"])
                continue
            require(not unanswered, "Not the same number of function calls and responses")
            unanswered = [call["id"] for call in message.get("tool_calls") or []]
            require(len(set(unanswered)) == len(unanswered), "Duplicate tool call id in assistant message")
        require(not unanswered, "Not the same number of function calls and responses")
        images = [part["image_url"] for message in body["messages"] for part in parts(message, "image_url")]
        rules.check_image_count(len(images), self.image_limit)
        for image in images:
            self.check_image(body["model"], image if isinstance(image, str) else image["url"])
        self.check_rules(body)

    def check_image(self, model, url):
        rules.check_image_url(model, url)

    def check_chunk(self, chunk):
        """Checks the mock's own reply, where the service has an SDK to check it with."""

    def stream(self, body, reply):
        about = {"id": reply.id("reply"), "object": "chat.completion.chunk", "created": 1, "model": body["model"]}
        for chunk in self.chunks(body, reply):
            self.check_chunk(about | chunk)
            yield rules.event(about | chunk)
        yield "data: [DONE]\n\n"

    def delta(self, finish_reason=None, **delta):
        return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}

    def call(self, id, name, arguments):
        return {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}

    def usage(self, reply):
        usage = {"prompt_tokens": reply.input_tokens, "completion_tokens": reply.output_tokens}
        usage["total_tokens"] = reply.input_tokens + reply.output_tokens
        return usage | {"prompt_tokens_details": {"cached_tokens": reply.cached_tokens}}


class Gemini(Chat):
    # The report hebo-gateway 226: this stands in for the signature of a call that another model made.
    STAND_IN = "skip_thought_signature_validator"
    # These reports are of Gemini's function declarations. The compatible endpoint may well accept more.
    # zed-industries/zed 44875, openswarm-ai/openswarm 24, datastax/astra-assistants-api 73, AstrBotDevs/AstrBot 7572.
    UNKNOWN_KEYWORDS = {"const", "$schema", "additionalProperties", "propertyNames", "$defs", "$ref", "examples"}

    def error(self, refusal):
        # liliMozi/openhanako 394 shows the array.
        return [{"error": {"code": refusal.status, "message": refusal.message, "status": "INVALID_ARGUMENT"}}]

    def check_types(self, body):
        from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming

        # Unknown fields are refused, and so are these of OpenAI's: ed-donner/agents 45, MinLL/SkyrimNet-GamePlugin 77.
        for name in ("store", "metadata", "frequency_penalty"):
            require(name not in body, f'Invalid JSON payload received. Unknown name "{name}": Cannot find field.')
        plain = [without(message, "extra_content") for message in body.get("messages", [])]
        for message in plain:
            if "tool_calls" in message:
                message["tool_calls"] = [without(call, "extra_content") for call in message["tool_calls"]]
        check_type(body | {"messages": plain}, CompletionCreateParamsStreaming)

    def check_image(self, model, url):
        # su-kaka/gcli2api 297 and EvanZhouDev/gemini-ai 3.
        require(rules.check_image_url(model, url) != "image/gif", "Unsupported MIME type: image/gif")

    def check_rules(self, body):
        for name, schema in functions(body):
            # kaitranntt/ccs 25.
            require(re.match(r"[a-zA-Z_]", name), "Invalid function name. Must start with a letter or an underscore")
            rules.check_array_items(name, schema)
            for part in rules.subschemas(schema):
                unknown = part.keys() & self.UNKNOWN_KEYWORDS
                require(not unknown, f"Unknown name {unknown} in the parameters of {name}: Cannot find field.")
                # danny-avila/LibreChat 6971.
                is_typed = part.keys() & {"type", "anyOf", "oneOf", "allOf"}
                require(is_typed, f"In the parameters of {name}: type must be specified")
                # google-gemini/gemini-cli 4607.
                missing = set(part.get("required", [])) - part.get("properties", {}).keys()
                require(not missing, f"The schema of {name} requires unspecified property {missing}")
        # earendil-works/pi 7745. Of parallel calls, only the first is signed: prism-php/prism 856.
        for message in body["messages"]:
            for index, call in enumerate(message.get("tool_calls", [])):
                found = call.get("extra_content", {}).get("google", {}).get("thought_signature")
                require(found or index > 0, "Function call is missing a thought_signature")
                require(found in (None, self.STAND_IN, self.signature(body, call)), "Corrupted thought signature")

    def signature(self, body, call):
        return sign("gemini", body["model"], call["function"]["name"], json.loads(call["function"]["arguments"]))

    def chunks(self, body, reply):
        # Calls come whole and with no `index`, and the reason is `stop` even so: open-webui/computer 224.
        for piece in halves(reply.text):
            yield self.delta(role="assistant", content=piece)
        for index, (name, arguments) in enumerate(reply.calls):
            call = self.call(f"function-call-{reply.id(index, 19)}", name, arguments)
            if index == 0:
                call["extra_content"] = {"google": {"thought_signature": self.signature(body, call)}}
            yield self.delta(role="assistant", tool_calls=[call])
        wants_usage = (body.get("stream_options") or {}).get("include_usage")
        yield self.delta("stop", role="assistant") | ({"usage": self.usage(reply)} if wants_usage else {})


class DeepSeek(Chat):
    def check_types(self, body):
        from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming

        # DeepSeek has no SDK but OpenAI's, and no report shows it refusing an unknown field.
        check_type(body, CompletionCreateParamsStreaming, allow_unknown=True)

    def check_rules(self, body):
        # Every assistant message needs the field, even if it is empty: NousResearch/hermes-agent 15228.
        for message in body["messages"]:
            is_complete = message["role"] != "assistant" or isinstance(message.get("reasoning_content"), str)
            require(is_complete, "The `reasoning_content` in the thinking mode must be passed back to the API.")

    def chunks(self, body, reply):
        yield self.delta(role="assistant", content=None, reasoning_content="")
        for piece in halves(reply.thought):
            yield self.delta(content=None, reasoning_content=piece)
        for piece in halves(reply.text):
            yield self.delta(content=piece, reasoning_content=None)
        for index, (name, arguments) in enumerate(reply.calls):
            start = {"index": index, "id": f"call_{index:02}_{reply.id(index)}", "type": "function"}
            yield self.delta(tool_calls=[start | {"function": {"name": name, "arguments": ""}}])
            for piece in halves(json.dumps(arguments)):
                yield self.delta(tool_calls=[{"index": index, "function": {"arguments": piece}}])
        # pi-ai: DeepSeek has a name of its own for cached tokens.
        usage = without(self.usage(reply), "prompt_tokens_details") | {"prompt_cache_hit_tokens": reply.cached_tokens}
        yield self.delta("tool_calls" if reply.calls else "stop", content="") | {"usage": usage}


class Groq(Chat):
    image_limit = 3

    def check_types(self, body):
        from groq.types.chat.completion_create_params import CompletionCreateParams

        # Unknown fields are refused, `reasoning_content` among them: janhq/jan 8136.
        # The SDK lacks `stream_options`, but pi-ai sends it to Groq.
        check_type(without(body, "stream_options"), CompletionCreateParams)

    def check_rules(self, body):
        rules.check_tool_count(functions(body))

    def check_chunk(self, chunk):
        from groq.types.chat import ChatCompletionChunk

        ChatCompletionChunk.model_validate(chunk)

    def chunks(self, body, reply):
        yield self.delta(role="assistant", content="")
        for piece in halves(reply.thought):
            yield self.delta(reasoning=piece)
        for piece in halves(reply.text):
            yield self.delta(content=piece)
        for index, (name, arguments) in enumerate(reply.calls):
            yield self.delta(tool_calls=[self.call(f"fc_{reply.id(index, 36)}", name, arguments) | {"index": index}])
        # The SDK's `ChatCompletionChunk` has the usage in `x_groq`, and at the top only if it was asked for.
        yield self.delta("tool_calls" if reply.calls else "stop") | {"x_groq": {"usage": self.usage(reply)}}
        if (body.get("stream_options") or {}).get("include_usage"):
            yield {"choices": [], "usage": self.usage(reply)}


class Mistral(Chat):
    # mistral-common's validator reads schemas as draft 7.
    dialect = jsonschema.Draft7Validator
    image_limit = 8

    def error(self, refusal):
        # datapizza-labs/datapizza-ai 98 shows the shape.
        return {"object": "error", "message": refusal.message, "type": "invalid_request_error", "param": None}

    def check_types(self, body):
        from mistralai.client.models import ChatCompletionStreamRequestTypedDict

        # Unknown fields are refused with 422: charmbracelet/crush 1590, editor-code-assistant/eca 231.
        check_type(body, ChatCompletionStreamRequestTypedDict, status=422)

    def check_rules(self, body):
        previous = None
        for message in body["messages"]:
            role, calls = message["role"], message.get("tool_calls") or []
            # datapizza-labs/datapizza-ai 98. The newest mistral-common allows a user there, but the reports are recent.
            is_misplaced = (previous, role) in {("tool", "user"), ("tool", "system"), ("assistant", "system")}
            require(not is_misplaced, f"Unexpected role '{role}' after role '{previous}'")
            # anomalyco/opencode 1680.
            for call in calls:
                is_valid = re.fullmatch(r"[a-zA-Z0-9]{9}", call["id"])
                require(is_valid, f"Tool call id was {call['id']} but must be a-z, A-Z, 0-9, with a length of 9.")
            # mistral-common's validator.
            is_empty = role == "assistant" and not message.get("content") and not calls
            require(not is_empty, "Assistant message must have either content or tool_calls")
            # pi-ai: thinking that is split into several parts is refused.
            require(len(parts(message, "thinking")) <= 1, "An assistant message may have one thinking part")
            previous = role
        # mistral-common's validator.
        require(previous in ("user", "tool"), f"Expected last role User or Tool for serving but got {previous}")

    def check_chunk(self, chunk):
        from mistralai.client.models import CompletionChunk

        CompletionChunk.model_validate(chunk)

    def chunks(self, body, reply):
        # The SDK's `DeltaMessage` allows a list of parts. pi-ai records the empty content between them.
        for piece in halves(reply.thought):
            yield self.delta(role="assistant", content="")
            yield self.delta(content=[{"type": "thinking", "thinking": [{"type": "text", "text": piece}]}])
        first, second = halves(reply.text)
        yield self.delta(content=[{"type": "text", "text": first}])
        yield self.delta(content=second)
        calls = [
            without(self.call(reply.id(index, 9), name, arguments), "type") | {"index": index}
            for index, (name, arguments) in enumerate(reply.calls)
        ]
        last = self.delta("tool_calls", content="", tool_calls=calls) if calls else self.delta("stop", content="")
        yield last | {"usage": self.usage(reply)}
