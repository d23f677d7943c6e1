"""An MCP server with the kinds of schema that providers refuse. Its argument is how many plain tools to add."""

import json
import sys

TEXT = {"type": "string"}
NODE = {
    "type": "object",
    "properties": {"name": TEXT, "children": {"type": "array", "items": {"$ref": "#/$defs/Node"}}},
}


def record(**properties):
    return {"type": "object", "properties": properties}


SCHEMAS = {
    "either": {"type": "object", "anyOf": [record(id=TEXT) | {"required": ["id"]}, record(url=TEXT)]},
    "one_required": record(id=TEXT, url=TEXT) | {"oneOf": [{"required": ["id"]}, {"required": ["url"]}]},
    "both": {"allOf": [record(id=TEXT), record(url=TEXT)]},
    "bare_array": record(tags={"type": "array"}, rows={"type": ["array", "null"]}, deep=record(all={"type": "array"})),
    "tree": record(root={"$ref": "#/$defs/Node"}) | {"$defs": {"Node": NODE}},
    "root_ref": {"$ref": "#/$defs/Node", "$defs": {"Node": NODE}},
    "draft_7": record(pair={"type": "array", "items": [TEXT, TEXT]}, kind={"const": "a", "examples": ["a"]})
    | {"$schema": "http://json-schema.org/draft-07/schema#", "additionalProperties": False},
    "draft_4": record(size={"type": "number", "minimum": 0, "exclusiveMinimum": True}, id=TEXT | {"required": True}),
    "map": record(labels={"type": "object", "propertyNames": TEXT, "additionalProperties": TEXT}),
    "keywords_as_names": record(const=TEXT, items=TEXT, type=TEXT, required=TEXT, examples=TEXT),
    "odd_names": record(**{"filter[name]": TEXT, "$top": TEXT, "id": TEXT}),
    "stale_required": record(id=TEXT) | {"required": ["id", "gone"]},
    "null_required": record(id=TEXT) | {"required": None},
    "no_properties": {"type": "object"},
    "empty": {},
} | {f"plain_{number}": record(id=TEXT) for number in range(int(sys.argv[1]))}


def answer(method, params):
    if method == "initialize":
        about = {"name": "odd", "version": "1"}
        return {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}
    if method == "tools/list":
        return {"tools": [{"name": name, "inputSchema": schema} for name, schema in SCHEMAS.items()]}
    if method == "tools/call":
        return {"content": [{"type": "text", "text": f"{params['name']} got {json.dumps(params['arguments'])}"}]}
    return {}


for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        result = answer(request["method"], request.get("params"))
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
