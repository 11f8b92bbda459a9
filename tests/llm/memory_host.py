"""A host that keeps one task's journal and events in memory."""

import asyncio
import json
from collections import Counter, namedtuple
from contextlib import nullcontext

from orchestrator.llm.metering import Unmetered

Event = namedtuple("Event", "kind data message_id")


class Entry:
    def __init__(self, journal, key):
        self.journal, self.idempotency_key = journal, key

    async def load(self):
        return self.idempotency_key in self.journal, json.loads(self.journal.get(self.idempotency_key, "null"))

    async def save(self, value):
        self.journal[self.idempotency_key] = json.dumps(value)

    async def discard(self):
        self.journal.pop(self.idempotency_key, None)


class MemoryCache(dict):
    async def get(self, key):
        return json.loads(super().get(key, "null"))

    async def set(self, key, value, seconds):
        self[key] = json.dumps(value)


class MemoryHost:
    def __init__(self, user_id=None, pool="llm", cache=None):
        self.user_id, self.pool, self.cache = user_id, pool, MemoryCache() if cache is None else cache
        self.journal, self.events, self.occurrences = {}, [], Counter()
        self.loop, self.published = asyncio.get_running_loop(), asyncio.Event()
        self.untimed_waits = 0

    def next_attempt(self):
        self.occurrences.clear()

    def journal_entry(self, name):
        self.occurrences[name] += 1
        return Entry(self.journal, f"{name}:{self.occurrences[name]}")

    def publish(self, kind, data, message_id=None):
        self.events.append(Event(kind, json.loads(json.dumps(data)), message_id))
        if kind == "token":
            self.published.set()

    async def reserve(self, plan):
        return Unmetered()

    def untimed(self):
        self.untimed_waits += 1
        return nullcontext()

    def held_up(self):
        return nullcontext()

    def run_sync(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop).result()

    def data(self, kind):
        return [event.data for event in self.events if event.kind == kind]

    def shown(self):
        """The text of each message, as a viewer of the events would have it now."""
        texts = {}
        for kind, data, message_id in self.events:
            if kind == "token":
                texts[message_id] = texts.get(message_id, "") + data
            elif kind == "retract":
                texts.pop(message_id, None)
        return texts
