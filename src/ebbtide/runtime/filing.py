"""Keeps a track's plan and state in step with the store. A store that fails never fails a call."""

import logging
from collections.abc import Callable

import msgspec
from msgspec import structs

from ebbtide.core import notices
from ebbtide.core.conversation import History
from ebbtide.core.plan import Plan
from ebbtide.errors import StoreError
from ebbtide.levels import pins
from ebbtide.runtime.tracks import NO_PLAN, Running, Track
from ebbtide.store.base import PlanRow, Store

log = logging.getLogger("ebbtide")


def decode(row: PlanRow) -> Plan:
    try:
        return Plan.decode(row.body)
    except (ValueError, msgspec.DecodeError) as error:
        raise StoreError(f"the plan {row.handle} is damaged") from error


def refresh(store: Store, track: Track, generation: object | None, warn: Callable[[str], None]) -> None:
    """Take up the plan of the longest ancestor, if another process, or an undo, has filed one."""
    try:
        row = store.find_plan(track.history.plan_keys(track.filed.length))
        lost = row is None and track.filed is not NO_PLAN
        if lost:  # erased or deleted: decide afresh, which stores the content again
            row = store.find_plan(track.history.plan_keys(0))
        if lost or (row and row.handle != track.filed.handle):
            track.filed = plan = decode(row) if row else NO_PLAN
            if lost:
                track.unsaved = {}
                track.use(structs.replace(pins.inherited(plan, track.plan), unsettled=True))
            elif track.stored or (plan.length, plan.revision) >= (track.plan.length, track.plan.revision):
                track.unsaved, track.stored = {}, True
                track.use(plan)
        track.generation = generation
    except StoreError as error:
        warn(f"the store cannot be read: {error}")


def inherited_state(store: Store, track: Track) -> Running | None:
    try:
        if row := store.find_state(track.history.keys):
            return msgspec.json.decode(row.body, type=Running)
    except (StoreError, msgspec.DecodeError) as error:
        log.debug("running state was not read: %s", error)
    return None


def key_for(history: History, plan: Plan) -> bytes:
    """A plan that holds text of the last message must not reach a conversation that has other reminders there."""
    stored = any(piece.end >= plan.length for piece in plan.pieces if piece.kind != "other")
    if stored or any(pin.index == plan.length - 1 for pin in plan.pins):
        return history.exact_key(plan.length)
    return history.keys[plan.length]


def file(store: Store, scope: str, key: bytes, plan: Plan, texts: dict[str, str]) -> Plan:
    """Store the content, then the plan. Return the plan that stands, which is another's if that was filed first."""
    store.put(scope, {**texts, plan.handle: notices.catalogue(plan, str(store.folder or ""))})
    handles = {plan.handle, *(edit.handle for edit in plan.edits), *([plan.fold.handle] if plan.fold else ())}
    refs = [*(piece.ref for piece in plan.pieces), *handles]
    row = store.file_plan(PlanRow(scope, key, plan.revision, plan.handle, plan.parent, plan.encode()), refs)
    return plan if row.handle == plan.handle else decode(row)
