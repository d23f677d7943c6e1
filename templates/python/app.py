from dataclasses import dataclass
from typing import Annotated

from cordis import Context, plugin


@dataclass
class Config:
    greeting: str = "Hello"


async def apply(ctx: Context, config: Config) -> None:
    def greet(name: Annotated[str, "Who to greet."]) -> str:
        """Greet someone by name."""
        return f"{config.greeting}, {name}!"

    await ctx.tool(greet)


Plugin = plugin(apply, description="Greets people")
