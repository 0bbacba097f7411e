"""The engine is written once, as generators that yield what they need done. These do it, sync or async."""

import contextvars
import inspect
import threading
import time
from collections.abc import Generator
from types import CoroutineType
from typing import Any, TypeVar

from msgspec import Struct

from ebbtide.errors import SettingsError
from ebbtide.runtime.view import Send

T = TypeVar("T")

summarising: contextvars.ContextVar[bool] = contextvars.ContextVar("ebbtide_summarising", default=False)
"""True inside a summariser, so that a `send` which leads back to ebbtide is passed straight through."""


class Invoke(Struct, frozen=True):
    """Call `send`. The answer is its result or its exception. Only a summary has a deadline."""

    send: Send
    request: Any
    seconds: float | None = None


class Pause(Struct, frozen=True):
    seconds: float


class Place(Struct, frozen=True):
    """Whether what follows is slow or blocks, and so belongs off the event loop."""

    heavy: bool


HEAVY, LIGHT = Place(True), Place(False)
Effect = Invoke | Pause | Place
Steps = Generator[Effect, Any, T]


def run(steps: Steps[T]) -> T:
    effect = _step(steps, None)
    while not isinstance(effect, tuple):
        answer = None
        try:
            if isinstance(effect, Invoke):
                answer = _attempt(effect) if effect.seconds is None else _within_deadline(effect)
                if type(answer) is CoroutineType:
                    answer.close()
                    answer = SettingsError("an async function needs acall, aprepare or acompact")
            elif isinstance(effect, Pause):
                time.sleep(effect.seconds)
        except BaseException:
            steps.close()
            raise
        effect = _step(steps, answer)
    return effect[0]


def _attempt(effect: Invoke) -> Any:
    try:
        return effect.send(effect.request)
    except Exception as error:
        return error


def _summarise(effect: Invoke) -> Any:
    summarising.set(True)
    return _attempt(effect)


def _within_deadline(effect: Invoke) -> Any:
    answers: list[Any] = []
    context = contextvars.copy_context()
    worker = threading.Thread(target=lambda: answers.append(context.run(_summarise, effect)), daemon=True)
    worker.start()
    worker.join(effect.seconds)
    return answers[0] if answers else TimeoutError("the deadline passed")


async def arun(steps: Steps[T]) -> T:
    effect, heavy = _step(steps, None), False
    while not isinstance(effect, tuple):
        import asyncio

        answer = None
        try:
            if isinstance(effect, Place):
                heavy = effect.heavy
            elif isinstance(effect, Pause):
                await asyncio.sleep(effect.seconds)
            else:
                answer = await _aattempt(effect)
        except BaseException:
            steps.close()
            raise
        # A step that is cancelled on its thread runs on to its next effect, and the generator is closed when collected.
        effect = await asyncio.to_thread(_step, steps, answer) if heavy else _step(steps, answer)
    return effect[0]


def _step(steps: Steps[T], answer: Any) -> Effect | tuple[T]:
    """The next effect, or the result in a tuple."""
    try:
        return steps.send(answer)
    except StopIteration as stop:
        return (stop.value,)


async def _aattempt(effect: Invoke) -> Any:
    import asyncio

    try:
        if effect.seconds is None:
            answer = effect.send(effect.request)
            return await answer if inspect.isawaitable(answer) else answer
        token = summarising.set(True)
        try:
            async with asyncio.timeout(effect.seconds):
                # A summariser may block, so it starts on a thread that neither the loop nor its shutdown waits for.
                started = inspect.iscoroutinefunction(effect.send)
                answer = effect.send(effect.request) if started else await _on_own_thread(effect)
                return await answer if inspect.isawaitable(answer) else answer
        finally:
            summarising.reset(token)
    except Exception as error:
        return error


async def _on_own_thread(effect: Invoke) -> Any:
    import asyncio
    from concurrent.futures import Future

    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()
    context = contextvars.copy_context()
    threading.Thread(target=lambda: future.set_result(context.run(_attempt, effect)), daemon=True).start()
    return await asyncio.wrap_future(future)
