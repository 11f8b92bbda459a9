"""Reads a run's past: its states, and its events with the states that they refer to."""

from collections import OrderedDict
from collections.abc import AsyncIterator, Collection

from orchestrator.client.session import Session
from orchestrator.engine import records
from orchestrator.engine.events import STATE_EVENTS, Event, expand
from orchestrator.engine.records import MOVING, Checkpoint, Position
from orchestrator.store.reading import step_forward
from orchestrator.store.runs import EVENTS_PER_PAGE, RunReader

_RECENT_POSITIONS = 1024


async def positions_back_from(
    reader: RunReader, thread_id: str, head: str, limit: int | None, run_id: str | None
) -> list[Position]:
    """Newest first. With `run_id`, only the checkpoints of that run."""
    line: list[tuple[str, Checkpoint]] = []
    async for checkpoint_id, checkpoint in reader.ancestry(thread_id, head):
        if len(line) == limit or run_id not in (None, checkpoint.run):
            break
        line.append((checkpoint_id, checkpoint))
    if not line:
        return []
    positions = [await reader.position(thread_id, line.pop()[0])]
    for checkpoint_id, checkpoint in reversed(line):
        positions.append(step_forward(checkpoint_id, checkpoint, positions[-1].values))
    return positions[::-1]


class EventReader:
    def __init__(self, session: Session, run_id: str, thread_id: str, types: Collection[str] | None) -> None:
        self._session, self._run_id, self._thread_id, self._types = session, run_id, thread_id, types
        self._recent: OrderedDict[str, Position] = OrderedDict()

    async def read(self, after: int, *, follow: bool) -> AsyncIterator[Event]:
        """Pages through the log, so that a slow reader costs no memory."""
        reader = self._session.reader
        with self._session.logged.watch(self._run_id) as news:
            last_look, is_moving = not follow, False
            while True:
                news.clear()
                entries = await reader.events(self._run_id, after)
                wanted = [(seq, entry) for seq, entry in enumerate(entries, after + 1) if self._wants(entry)]
                await self._load_states([entry.ref for _, entry in wanted if entry.type in STATE_EVENTS])
                for seq, entry in wanted:
                    yield expand(seq, entry, self._recent.__getitem__)
                after += len(entries)
                if len(entries) == EVENTS_PER_PAGE:
                    continue
                if last_look:
                    return
                # A run stops only with a status event, and one more look after it has stopped finds all the rest.
                if not (is_moving and entries) or any(entry.type == "status" for entry in entries):
                    is_moving = (await reader.run(self._run_id)).status in MOVING
                last_look = not is_moving
                if is_moving:
                    await news.wait()

    def _wants(self, entry: records.Event) -> bool:
        return self._types is None or entry.type in self._types

    async def _load_states(self, checkpoint_ids: list[str]) -> None:
        reader, recent = self._session.reader, self._recent
        while len(recent) > _RECENT_POSITIONS:
            recent.popitem(last=False)
        missing = [checkpoint_id for checkpoint_id in dict.fromkeys(checkpoint_ids) if checkpoint_id not in recent]
        for checkpoint_id, checkpoint in (await reader.checkpoints(self._thread_id, missing)).items():
            if parent := recent.get(checkpoint.parent):
                recent[checkpoint_id] = step_forward(checkpoint_id, checkpoint, parent.values)
            else:
                recent[checkpoint_id] = await reader.position(self._thread_id, checkpoint_id)
