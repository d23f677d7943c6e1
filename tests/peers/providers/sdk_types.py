"""Checks JSON against the `TypedDict`s in which the SDKs describe requests.

Pydantic cannot do this job: it checks an `Iterable` only when that is read, so a union would accept any list.
"""

import types
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from rules import Refusal
from typing_extensions import NotRequired, Required, get_type_hints, is_typeddict  # noqa: UP035


def check_type(value, expected, *, allow_unknown=False, status=400):
    for path, problem in problems(value, expected, (), allow_unknown):
        raise Refusal(f"{'.'.join(map(str, path))}: {problem}", status)


@cache
def fields(record):
    """The type of each field, and the names of those that are required."""
    hints = get_type_hints(record, include_extras=True)
    # `__required_keys__` overlooks both markers in a module whose annotations are strings.
    marked = {name: get_origin(hint) for name, hint in hints.items()}
    required = {name for name in record.__required_keys__ if marked[name] is not NotRequired}
    return hints, required | {name for name in hints if marked[name] is Required}


def problems(value, expected, path, allow_unknown):
    origin, arguments = get_origin(expected), get_args(expected)
    if expected in (Any, object):
        return
    if origin in (Required, NotRequired, Annotated):
        yield from problems(value, arguments[0], path, allow_unknown)
    elif hasattr(origin or expected, "__value__"):
        aliased = origin.__value__[arguments] if origin else expected.__value__
        yield from problems(value, aliased, path, allow_unknown)
    elif origin in (Union, types.UnionType):
        failures = []
        for member in arguments:
            failures.append(list(problems(value, member, path, allow_unknown)))
            if not failures[-1]:
                return
        yield from min(failures, key=lambda found: distance(found, path))
    elif origin is Literal:
        if value not in arguments:
            yield path, f"Input should be one of {arguments}"
    elif is_typeddict(expected):
        yield from record_problems(value, expected, path, allow_unknown)
    elif origin and issubclass(origin, Mapping):
        if not isinstance(value, dict):
            yield path, "Input should be an object"
    elif origin and issubclass(origin, Iterable):
        if not isinstance(value, list):
            yield path, "Input should be a list"
            return
        for index, item in enumerate(value):
            yield from problems(item, arguments[0], (*path, index), allow_unknown)
    elif type(value) is not expected and (type(value), expected) != (int, float):
        yield path, f"Input should be of type {expected.__name__}"


def record_problems(value, record, path, allow_unknown):
    if not isinstance(value, dict):
        yield path, "Input should be an object"
        return
    hints, required = fields(record)
    for name in sorted(required - value.keys()):
        yield (*path, name), "Field required"
    for name, item in value.items():
        if name in hints:
            yield from problems(item, hints[name], (*path, name), allow_unknown)
        elif not allow_unknown:
            yield (*path, name), "Extra inputs are not permitted"


def distance(found, path):
    """Ranks a union's members, so that the refusal is about the one that the sender meant."""
    is_another_kind = any(at in (path, (*path, "type"), (*path, "role")) for at, _ in found)
    return is_another_kind, len(found)
