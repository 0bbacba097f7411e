"""What a test scripts: the model's replies and the server's faults."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Call:
    name: str
    arguments: dict = field(default_factory=dict)


@dataclass(frozen=True)
class Reply:
    text: str = ""
    calls: tuple[Call, ...] | list[Call] = ()
    thinking: str | None = None  # None: think if the request turns thinking on
    stop: str | None = None  # "length" or "refusal"
    searches: int = 0  # server-side web searches before the text (Anthropic and Responses)


@dataclass(frozen=True)
class Turn:
    """What the scripted model is shown."""

    index: int  # how many replies this script has given before
    request: dict
    prompt: object

    @property
    def text(self):
        return self.prompt.text

    @property
    def last(self):
        return self.prompt.last

    @property
    def tools(self):
        return self.prompt.tools


@dataclass(frozen=True)
class Fault:
    """One request's mishap. `after` counts stream events; a plain reply is cut half way through its body."""

    delay: float = 0
    status: int | None = None
    message: str | None = None
    headers: dict = field(default_factory=dict)
    pace: float = 0
    stall_after: int | None = None
    die_after: int | None = None
    on: str = "any"  # or "summary", or "agent"


SECTIONS = (
    "Request and intent",
    "Technical concepts",
    "Files and code",
    "Errors and fixes",
    "Problem solving",
    "All user messages",
    "Pending tasks",
    "Current work",
    "Next step",
)


def nine_sections(turn):
    """A well-formed summary that repeats nothing from the conversation."""
    body = "\n\n".join(
        f"{number}. {title}:\nScripted summary {turn.index} has nothing particular to say under this heading."
        for number, title in enumerate(SECTIONS, 1)
    )
    return Reply(f"<analysis>\nScripted draft.\n</analysis>\n<summary>\n{body}\n</summary>")


def tool_loop(rounds, tool="bash", parallel=1):
    """An agent that calls `tool` for so many rounds, then says "Done."."""

    def agent(turn):
        if turn.index >= rounds:
            return Reply("Done.")
        calls = [Call(tool, {"command": f"step {turn.index}.{n}"}) for n in range(parallel)]
        return Reply(f"Working on step {turn.index}.", calls)

    return agent


def replies(*script):
    """An agent that gives these replies in order, and then repeats the last."""
    return lambda turn: script[min(turn.index, len(script) - 1)]
