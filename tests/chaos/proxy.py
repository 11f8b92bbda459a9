"""A TCP proxy in front of one Redis server, which loses replies, delivers commands late and holds up replication."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field

_CHUNK = 1 << 20
_REST_OF_COMMAND_SECONDS = 0.05


@dataclass
class Cut:
    """Breaks the next connection that sends `marker`. Redis still gets the command, `late` seconds afterwards."""

    marker: bytes
    late: float
    delivered: asyncio.Event = field(default_factory=asyncio.Event)


class Proxy:
    def __init__(self, server_port, cuts):
        self._server_port, self._cuts = server_port, cuts
        self._connections = set()
        self.replicating = True

    async def start(self):
        self._listener = await asyncio.start_server(self._serve, "127.0.0.1", 0, backlog=4096)
        self.port = self._listener.sockets[0].getsockname()[1]

    async def stop(self):
        self._listener.close()
        for connection in self._connections:
            connection.cancel()
        await asyncio.gather(*self._connections)

    async def _serve(self, from_client, to_client):
        self._connections.add(task := asyncio.current_task())
        with suppress(OSError, asyncio.CancelledError):
            await _Connection(self, from_client, to_client).relay(self._server_port)
        to_client.close()
        self._connections.discard(task)

    def take_cut(self, data):
        for cut in self._cuts:
            if cut.marker in data and b"EVALSHA" in data:
                self._cuts.remove(cut)
                return cut
        return None


class _Connection:
    def __init__(self, proxy, from_client, to_client):
        self._proxy, self._from_client, self._to_client = proxy, from_client, to_client
        self._is_replica = False

    async def relay(self, port):
        self._from_server, self._to_server = await asyncio.open_connection("127.0.0.1", port)
        self._replies = asyncio.create_task(self._pass_replies())
        try:
            while data := await self._from_client.read(_CHUNK):
                self._is_replica |= b"\r\nPSYNC\r\n" in data
                if cut := self._proxy.take_cut(data):
                    return await self._cut(cut, data)
                if self._to_server.is_closing():
                    return
                self._to_server.write(data)
        finally:
            self._replies.cancel()
            self._to_server.close()

    async def _pass_replies(self):
        with suppress(OSError):
            while (data := await self._from_server.read(_CHUNK)) and not self._to_client.is_closing():
                if self._proxy.replicating or not self._is_replica:
                    self._to_client.write(data)
        self._to_client.close()

    async def _cut(self, cut, command):
        self._replies.cancel()
        try:
            with suppress(TimeoutError):
                while more := await asyncio.wait_for(self._from_client.read(_CHUNK), _REST_OF_COMMAND_SECONDS):
                    command += more
            if cut.late:
                self._to_client.close()
                await asyncio.sleep(cut.late)
            if not self._to_server.is_closing():
                self._to_server.write(command)
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._from_server.read(_CHUNK), 2)
                    await asyncio.sleep(_REST_OF_COMMAND_SECONDS)  # for a command that is pipelined behind it
        finally:
            cut.delivered.set()
