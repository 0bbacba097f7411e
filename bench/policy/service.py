"""Customer-service episodes from tau-bench in a 4K window: are ids, amounts and actions still in view?"""

import gzip
import json
import re
import tempfile
from collections import Counter
from collections.abc import Iterator
from typing import Any

from bench.policy import TRANSCRIPTS
from ebbtide import Compactor
from ebbtide.levels.summary_text import SECTIONS

EPISODES = TRANSCRIPTS / "openai-chat" / "taubench-gpt4o-airline.json.gz"
WINDOW = 4_096
_ACTS = ("book_", "cancel_", "send_", "update_", "transfer_")
_ID = re.compile(r"\b(?=\w*\d)\w{3,}")


def _values(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _values(item)
    else:
        yield str(value)


def _text(messages: list[dict[str, Any]]) -> str:
    return "\n".join(_values([[message.get("content"), message.get("tool_calls")] for message in messages]))


def _summary(request: dict[str, Any]) -> str:
    """A stand-in that is kind to whoever summarises: it keeps the newest ids and amounts, as many as it may write."""
    ids = list(dict.fromkeys(reversed(_ID.findall(_text(request["messages"][1:])))))
    kept = ids[: request.get("max_tokens", request.get("max_completion_tokens", 400)) // 8]
    sections = (f"{n + 1}. {title}: {' '.join(kept[n::9])}" for n, (title, _) in enumerate(SECTIONS))
    return "<summary>\n" + "\n".join(sections) + "\n</summary>"


def play(policy: str, every: int = 1) -> Counter[str]:
    """Counts over the calls that were sent a compacted view."""
    score: Counter[str] = Counter()
    episodes = json.loads(gzip.decompress(EPISODES.read_bytes()))[::every]
    with (
        tempfile.TemporaryDirectory() as store,
        Compactor(window=WINDOW, store=store, policy=policy, summarizer=_summary, dialect="chat") as compactor,
    ):
        for number, episode in enumerate(episodes):
            history, acts, outgrown = episode["traj"], [], False
            for index, message in enumerate(history):
                if message["role"] != "assistant":
                    continue
                view = compactor.prepare({"model": "gpt-4o", "messages": history[:index]}, scope=str(number))
                calls = [call["function"] for call in message.get("tool_calls") or []]
                ids = [set(_ID.findall(" ".join(_values(json.loads(call["arguments"]))))) for call in calls]
                if view.full_tokens > WINDOW:
                    outgrown = True
                    seen, earlier = _text(view.request["messages"]), _text(history[:index])
                    used = [id for each in ids for id in each if id in earlier]
                    shown = [name in seen and all(id in seen for id in each) for name, each in acts]
                    score.update(used=len(used), visible=sum(id in seen for id in used))
                    score.update(actions=len(shown), listed=sum(shown))
                acts += [(c["name"], each) for c, each in zip(calls, ids, strict=True) if c["name"].startswith(_ACTS)]
            score["episodes"] += outgrown
    return score
