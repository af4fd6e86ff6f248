"""An unreliable network between the clients and one server, on loopback."""

import asyncio
import contextlib
import threading

from harness.ports import free_port

CHUNK_BYTES = 1 << 16


class Relay:
    """Passes TCP connections on, until it drops a reply and cuts the connection.

    What some clients send also goes over a second connection, at once or a little later. So the
    server gets each of their calls twice, and they get the first answer or the second.
    """

    def __init__(self, server_address, random, count):
        self.address = f"127.0.0.1:{free_port()}"
        # Set it to leave new connections alone.
        self.calm = False
        self._server = server_address.split(":")
        self._random = random
        self._count = count
        self._closing = asyncio.Event()
        self._loop = asyncio.new_event_loop()
        self._listener = self._loop.run_until_complete(
            asyncio.start_server(self._serve, *self.address.split(":")))
        self._thread = threading.Thread(target=self._loop.run_until_complete, args=[self._last()])
        self._thread.start()

    def close(self):
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()
        self._loop.close()

    async def _last(self):
        await self._closing.wait()
        self._listener.close()
        while others := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in others:
                task.cancel()
            await asyncio.wait(others)

    @contextlib.asynccontextmanager
    async def _connect(self):
        reader, writer = await asyncio.open_connection(*self._server)
        with contextlib.closing(writer):
            yield reader, writer

    async def _serve(self, from_client, to_client):
        copies = asyncio.Queue() if not self.calm and self._random.random() < 0.3 else None
        with contextlib.closing(to_client), contextlib.suppress(OSError, asyncio.CancelledError):
            async with self._connect() as (from_server, to_server):
                twin = copies and asyncio.create_task(self._double(copies))
                await first_of(self._pass_calls(from_client, to_server, copies),
                               self._pass_replies(from_server, to_client))
            to_client.close()
            if twin:
                copies.put_nowait((self._loop.time(), b""))
                await twin

    async def _pass_calls(self, from_client, to_server, copies):
        while chunk := await from_client.read(CHUNK_BYTES):
            if copies:
                copies.put_nowait((self._loop.time(), chunk))
            to_server.write(chunk)
            await to_server.drain()

    async def _pass_replies(self, from_server, to_client):
        left = self._random.randint(1, self._random.choice([8, 50, 500]))
        while chunk := await from_server.read(CHUNK_BYTES):
            if left == 0 and not self.calm:
                self._count("replies dropped")
                return
            left -= 1
            to_client.write(chunk)
            await to_client.drain()

    async def _double(self, copies):
        lag = self._random.choice([0, 0, 0.02, 0.3])

        async def send(to_server):
            while True:
                sent, chunk = await copies.get()
                await asyncio.sleep(sent + lag - self._loop.time())
                if not chunk:
                    return
                to_server.write(chunk)
                await to_server.drain()

        async def discard(from_server):
            while await from_server.read(CHUNK_BYTES):
                pass

        with contextlib.suppress(OSError):
            async with self._connect() as (from_server, to_server):
                self._count("connections doubled")
                await first_of(send(to_server), discard(from_server))


async def first_of(*coroutines):
    """Runs them until one ends, or its connection breaks."""
    tasks = [asyncio.create_task(each) for each in coroutines]
    await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    for task in tasks:
        task.cancel()
    for result in await asyncio.gather(*tasks, return_exceptions=True):
        if isinstance(result, Exception) and not isinstance(result, OSError):
            raise result
