"""What a plugin in Python is given. It hides handler numbers and JSON."""

import dataclasses
import inspect
import itertools
import json
import traceback
import types
import typing
from collections.abc import Awaitable, Callable
from importlib import import_module
from typing import Any, Literal

from componentize_py_types import Err
from wit_world import exports
from wit_world.imports import clock, context, effects, events, log, tool_registry
from wit_world.imports.cordis_harness_types import Tool
from wit_world.imports.cordis_kernel_types import Callback, Error_Failed
from wit_world.imports.effects import Effect

# A module is there only if wit/world.wit imports its service, and cannot be imported later.
try:
    _prompt: Any = import_module("wit_world.imports.prompt")
except ImportError:
    _prompt = None

Next = Callable[[Any], Awaitable[Any]]
"""The rest of a waterfall."""

_Handler = Callable[[Any, Next], Any]
_handlers: dict[int, _Handler] = {}
_numbers = itertools.count()
_SCALARS = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}


class Context:
    """All that is registered here is undone when the plugin unloads.

    Each function that is passed in may be `async` or not. `cordis_protocol` has the types of the
    payloads and answers of the agent's events, to annotate a listener with.
    """

    def __init__(self) -> None:
        self._scope = effects.current()

    async def tool(self, body: Callable[..., Any], *, safe: bool = False) -> Effect:
        """Offers a function as a tool, with its name, its docstring and its typed parameters.

        With `safe`, it may run at the same time as other tools that say so.
        """
        tool = Tool(body.__name__, inspect.getdoc(body) or "", json.dumps(_parameters(body)), safe, None)
        run = _callback(lambda arguments, _: _construct(body, arguments))
        return await tool_registry.register(self._scope, tool, run)

    async def section(self, name: str, text: str, *, order: int = 50) -> Effect:
        """Adds to the system prompt. It needs the grant `use: [cordis:harness/prompt]`."""
        if _prompt is None:
            raise ImportError("add `import cordis:harness/prompt@0.1.0;` to wit/world.wit")
        effect: Effect = await _prompt.section(self._scope, name, order, text, None)
        return effect

    def on(self, event: str, listener: Callable[[Any], Any], *, priority: int = 0) -> Effect:
        """Hears `emit` and `parallel`, or answers `serial` by returning anything but None."""
        return self.intercept(event, lambda payload, _: listener(payload), priority=priority)

    def intercept(self, event: str, listener: _Handler, *, priority: int = 0) -> Effect:
        """Takes part in a waterfall, with the payload and `next`. It needs the grant `guard`."""
        return events.on(event, _callback(listener), events.Options(priority, False, None))

    async def emit(self, event: str, payload: Any = None) -> None:
        await events.emit(event, _encode(payload))

    async def parallel(self, event: str, payload: Any = None) -> None:
        await events.parallel(event, _encode(payload))

    async def serial(self, event: str, payload: Any = None) -> Any:
        return json.loads(await events.serial(event, _encode(payload)) or "null")

    async def waterfall(self, event: str, payload: Any = None) -> Any:
        return json.loads(await events.waterfall(event, _encode(payload), None, False))

    def defer(self, cleanup: Callable[[], Any], label: str = "cleanup") -> Effect:
        """Runs `cleanup` when the plugin unloads."""
        return self._scope.defer(label, _callback(lambda *_: cleanup()))

    def every(self, milliseconds: int, tick: Callable[[], Any]) -> Effect:
        return clock.set_interval(milliseconds, _callback(lambda *_: tick()))

    async def sleep(self, milliseconds: int) -> None:
        await clock.sleep(milliseconds)

    def realms(self) -> list[str]:
        """Those of the call being served, outermost first."""
        return context.realms()

    def log(self, message: str, level: log.Level = log.Level.INFO) -> None:
        log.write(level, message)


def plugin(start: Callable[[Context, Any], Awaitable[None]], **manifest: Any) -> type[exports.Plugin]:
    """Makes the class that the module must call `Plugin`.

    If the second parameter of `start` is a dataclass, that is the plugin's config. The keywords are
    the rest of its manifest, such as `description` and `grants`.
    """
    config_type = typing.get_type_hints(start).get(list(inspect.signature(start).parameters)[1], Any)

    class Plugin(exports.Plugin):
        def manifest(self) -> str:
            return json.dumps({"config": _schema(config_type), **manifest})

        async def apply(self, config: str) -> None:
            await _serve(lambda: start(Context(), _convert(config_type, json.loads(config))))

        async def handle(self, handler: int, input: str, next: Callback | None) -> str:
            async def rest(payload: Any) -> Any:
                if next is None:
                    raise TypeError("there is no `next`, as this event is not a waterfall")
                return json.loads(await next.call(_encode(payload), None))

            return await _serve(lambda: _handlers[handler](json.loads(input), rest))

    return Plugin


def _callback(handler: _Handler) -> Callback:
    for released in Callback.released():
        _handlers.pop(released, None)
    number = next(_numbers)
    _handlers[number] = handler
    return Callback(number)


async def _serve(work: Callable[[], Any]) -> str:
    """An exception that got out of an export would be a trap."""
    try:
        result = work()
        return _encode(await result if inspect.isawaitable(result) else result)
    except Err as error:
        # `parallel` fails with a list.
        errors = error.value if isinstance(error.value, list) else [error.value]
        raise Err(errors[0]) from None
    except Exception as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename != __file__]
        places = [f"\n  at {frame.filename.rpartition('/')[2]}:{frame.lineno}" for frame in frames[-1:]]
        raise Err(Error_Failed("".join([f"{type(error).__name__}: {error}", *places]))) from None


def _encode(value: Any) -> str:
    return json.dumps(value, default=dataclasses.asdict, ensure_ascii=False, allow_nan=False)


def _parameters(function: Callable[..., Any]) -> dict[str, Any]:
    """The schema of a function's or a dataclass's parameters."""
    hints = typing.get_type_hints(function, include_extras=True)
    parameters = inspect.signature(function).parameters
    return {
        "type": "object",
        "properties": {name: _schema(hints.get(name, Any)) for name in parameters},
        "required": [name for name, parameter in parameters.items() if parameter.default is parameter.empty],
        "additionalProperties": False,
    }


def _schema(hint: Any) -> dict[str, Any]:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if hint is Any:
        return {}
    if hint in _SCALARS:
        return {"type": _SCALARS[hint]}
    if origin is typing.Annotated:
        return {**_schema(arguments[0]), "description": str(arguments[1])}
    if origin is Literal:
        return {"enum": list(arguments)}
    if origin in (typing.Union, types.UnionType):
        return {"anyOf": [_schema(argument) for argument in arguments]}
    if origin is list:
        return {"type": "array", "items": _schema(arguments[0])}
    if origin is dict:
        return {"type": "object", "additionalProperties": _schema(arguments[1])}
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        return _parameters(hint)
    raise TypeError(f"{hint} has no JSON Schema. Use a scalar, list[…], dict[…], Literal or a dataclass")


def _construct(function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    hints = typing.get_type_hints(function)
    return function(**{name: _convert(hints.get(name), value) for name, value in arguments.items()})


def _convert(hint: Any, value: Any) -> Any:
    """Makes the dataclasses in a value that fits the schema of `hint`."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if isinstance(hint, type) and dataclasses.is_dataclass(hint) and isinstance(value, dict):
        return _construct(hint, value)
    if origin is list and isinstance(value, list):
        return [_convert(arguments[0], item) for item in value]
    if origin is dict and isinstance(value, dict):
        return {key: _convert(arguments[1], item) for key, item in value.items()}
    if origin in (typing.Union, types.UnionType):
        for argument in arguments:
            value = _convert(argument, value)
    return value
