"""What the Python servers share. ../doc.go describes the plant, ../server.go the settings."""

import asyncio
import base64
import json
import signal
import ssl
import sys
import time
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

NAMESPACE = "urn:plant"

# The built-in type, the first value, and the nodes that have them.
STATION: list[tuple[str, object, list[str]]] = [
    ("Boolean", False, ["Ask", "AskAck", "Finished", "FinishedAck", "Approved", "ReplyReady"]),
    ("String", "", ["Part", "ReplyPart", "Blob"]),
    ("Int32", 0, ["Station", "ReplyStation"]),
    ("Double", 0.0, ["Torque", "Setpoint"]),
]

settings: dict[str, Any] = json.loads(sys.argv[1])
anonymous: bool = not settings["Username"] and not settings["UserCertificate"]
trusted: list[bytes] = [base64.b64decode(der) for der in settings["Trusted"]]
user_certificate: bytes | None = (
    ssl.PEM_cert_to_DER_cert(Path(settings["User"]["CertFile"]).read_text()) if settings["UserCertificate"] else None
)


def log_sample(item: str, value: float) -> None:
    sys.stdout.write(f"plant: sampled {item} {value} {time.time_ns() // 1_000_000}\n")


class Counters:
    """Counts by the clock. A late count keeps the time at which it was due, so a stall skips none."""

    def __init__(
        self,
        show: Callable[[float, datetime], Awaitable[None]],
        raise_event: Callable[[str], Awaitable[object]],
        drive: Callable[[int, float, datetime, datetime], Awaitable[None]],
    ) -> None:
        self.drive = drive
        self.show = show
        self.raise_event = raise_event
        self.count = 0
        self.events = 0
        self.running: bool = not settings["Paused"]
        self.due = datetime.now(UTC)  # of the present count
        self.showing = asyncio.Lock()

    async def serve(self) -> None:
        """Counts and takes orders until SIGTERM."""
        await self.show(0.0, self.due)
        stop = asyncio.Event()
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(self.run()), group.create_task(self.obey())]
            print("plant: listening")
            await stop.wait()
            for task in tasks:
                task.cancel()

    async def run(self) -> None:
        period = timedelta(seconds=1 / settings["Rate"])
        while True:
            async with self.showing:
                if self.running and self.due + period <= datetime.now(UTC):
                    self.due += period
                    await self.step()
            await asyncio.sleep((self.due + period - datetime.now(UTC)).total_seconds() if self.running else 0.1)

    async def step(self) -> None:
        self.count += 1
        await self.show(float(self.count), self.due)
        while self.events + 1 <= self.count / settings["Rate"]:
            self.events += 1
            await self.raise_event(f"event {self.events}")

    async def obey(self) -> None:
        orders = asyncio.StreamReader()
        await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(orders), sys.stdin)
        async for order in orders:
            if order.startswith(b"set"):
                variable, value, *times = map(int, order.split()[1:])
                source, server = (datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=ms) for ms in times)
                await self.drive(variable, float(value), source, server)
                continue
            if order.startswith(b"echo"):
                sys.stdout.write(f"plant: {order.decode()}")
                continue
            async with self.showing:
                if order == b"pause\n":
                    self.running = False
                elif order == b"resume\n" and not self.running:
                    self.running = True
                    self.due = datetime.now(UTC)
                print(f"plant: count {self.count}")
