from dataclasses import dataclass
from typing import Any

from cordis import Context, Next, plugin
from wit_world import exports
from wit_world.exports.relay import Relayed
from wit_world.imports import words


@dataclass
class Config:
    tag: str
    policy: bool = True


async def vet(event: Any, next: Next) -> Any:
    if event["call"]["arguments"].get("text") == "forbidden":
        return {"decision": "deny", "reason": "not that word"}
    return await next(event)


async def apply(ctx: Context, config: Config) -> None:
    async def flip(text: str) -> str:
        """Reverse a text."""
        if not text:
            raise ValueError("the text is empty")
        await ctx.sleep(1)
        return f"{config.tag}:{words.reverse(text)}"

    await ctx.section("tag", f"The tag is {config.tag}.")
    ctx.defer(lambda: ctx.log(f"goodbye from {config.tag}"))
    if config.policy:
        ctx.intercept("tools/pre-execute", vet)
    await ctx.tool(flip)


Plugin = plugin(apply)


class Relay(exports.Relay):
    def relay(self, text: str) -> Relayed:
        return Relayed(words.reverse(text), ["python"])
