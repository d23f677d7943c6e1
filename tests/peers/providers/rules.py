"""What the mocks share: refusals, the reply to stream, and the rules that several services have."""

import base64
import hashlib
import json
import re
from dataclasses import dataclass
from functools import cache

import jsonschema

# pi-ai's catalogue lists these as taking text alone.
TEXT_ONLY_MODELS = {"deepseek-v4-pro", "openai/gpt-oss-120b", "codestral-latest"}
IMAGE_PREFIXES = {"image/png": b"\x89PNG", "image/jpeg": b"\xff\xd8", "image/gif": b"GIF8", "image/webp": b"RIFF"}


@dataclass
class Refusal(Exception):
    message: str
    status: int = 400


def require(condition, message, status=400):
    if not condition:
        raise Refusal(message, status)


@dataclass
class Reply:
    provider: str
    number: int
    calls: list
    # The input includes the cached tokens.
    input_tokens: int
    cached_tokens: int = 60
    output_tokens: int = 50

    @property
    def thought(self):
        return f"Thought of {self.provider}, number {self.number}."

    @property
    def text(self):
        return "Let me look." if self.calls else f"Answer of {self.provider}."

    def id(self, part, length=24):
        return hashlib.sha256(f"{self.number} {part}".encode()).hexdigest()[:length]


def sign(provider, *values):
    """A signature in Base64 that holds only for these values. Its start shows a test whose it is."""
    digest = hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()
    return f"Signed+{provider}+{digest}"[:64]


def halves(text):
    return [text[: len(text) // 2], text[len(text) // 2 :]]


def event(data, named=False):
    name = f"event: {data['type']}\n" if named else ""
    return f"{name}data: {json.dumps(data)}\n\n"


def subschemas(schema):
    """A schema and all the schemas in it."""
    if isinstance(schema, list):
        for item in schema:
            yield from subschemas(item)
    elif isinstance(schema, dict):
        yield schema
        for keyword in ("properties", "patternProperties", "$defs", "definitions"):
            yield from subschemas(list(schema.get(keyword, {}).values()))
        for keyword in ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf", "not"):
            yield from subschemas(schema.get(keyword))


@cache
def schema_error(text, dialect):
    """Why a schema in JSON is invalid, or None. This is slow, and every request repeats its tools."""
    try:
        dialect.check_schema(json.loads(text), format_checker=None)
    except jsonschema.SchemaError as error:
        return error.message


def check_tool(name, schema, dialect=jsonschema.Draft202012Validator):
    # The pattern is in `FunctionDefinition` of OpenAI's and Groq's SDKs, and in mistral-common's validator.
    require(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name), f"Invalid function name {name!r}")
    # Anthropic: anthropics/claude-code 86664. DeepSeek: esengine/DeepSeek-Reasonix 4086. Mistral: mistral-common.
    error = schema_error(json.dumps(schema), dialect)
    require(not error, f"Invalid schema for function '{name}': {error}")
    # OpenAI: nspady/google-calendar-mcp 39. DeepSeek: openai/codex 36441. Anthropic: `InputSchemaTyped` in its SDK.
    require(schema.get("type") == "object", f"Invalid schema for function '{name}': the root must have type 'object'")


def check_array_items(name, schema):
    # OpenAI: ogx-ai/ogx 3004. Gemini: NoeFabris/opencode-antigravity-auth 80.
    for part in subschemas(schema):
        is_array = "array" in (part.get("type") or "")
        require(not is_array or "items" in part, f"Invalid schema for function '{name}': array schema missing items")


def check_tool_count(tools):
    # OpenAI: apify/apify-mcp-server 36. Groq: `CompletionCreateParams` in its SDK.
    require(len(tools) <= 128, f"'tools': the maximum number of items is 128, but got {len(tools)}")


def check_image_count(count, limit):
    # earendil-works/pi 120 measured these limits. The one for Groq's current model is from its users' logs.
    require(limit is None or count <= limit, f"Too many images provided. This model supports up to {limit} images")


def check_image(model, media_type, data):
    require(model not in TEXT_ONLY_MODELS, f"{model} does not take images")
    # These are the four types of `Base64ImageSourceParam` in Anthropic's SDK.
    prefix = IMAGE_PREFIXES.get(media_type)
    require(prefix and base64.b64decode(data).startswith(prefix), f"The image is not a valid {media_type}")


def check_image_url(model, url):
    """Returns the image's media type."""
    found = re.fullmatch(r"data:([\w/]+);base64,([A-Za-z0-9+/]+=*)", url)
    require(found, "The image's URL is not a data URL in Base64")
    check_image(model, *found.groups())
    return found[1]
