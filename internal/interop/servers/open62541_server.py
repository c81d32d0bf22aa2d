"""The plant on open62541, through o6.

o6 always listens on every interface. So this runs in a network namespace of its own, and relays the
connections that arrive at a loopback listener from outside, which it inherits as descriptor 3.
"""

import asyncio
import contextlib
import fcntl
import functools
import socket
import struct
import sys
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import o6
from o6.ns import ns0

from . import plant
from .plant import settings

o6.ns.namespace("plant", uri=plant.NAMESPACE)


class Users(o6.AccessControl):
    def __init__(self) -> None:
        super().__init__(anonymous=plant.anonymous, username=bool(settings["Username"]))
        if settings["UserCertificate"]:
            kind = ns0.datatypes.UserTokenType.CERTIFICATE
            self.user_token_policies.append(ns0.datatypes.UserTokenPolicy(policyId="certificate", tokenType=kind))

    def activateSession(self, endpoint: Any, remoteCertificate: bytes, session: Any, userIdentityToken: Any) -> None:
        token = userIdentityToken
        if isinstance(token, ns0.datatypes.UserNameIdentityToken):
            known = (token.userName, bytes(token.password).decode()) == (settings["Username"], settings["Password"])
        elif isinstance(token, ns0.datatypes.X509IdentityToken):
            known = bytes(token.certificateData) == plant.user_certificate
        else:
            known = plant.anonymous
        if not known:
            raise o6.StatusCodeError(o6.StatusCode.BAD_USER_ACCESS_DENIED)


def new_server() -> o6.Server:
    security: dict[str, Any] = {}
    if settings["Secure"]:
        security = {
            "certificate": Path(settings["Own"]["CertFile"]),
            "privateKey": Path(settings["Own"]["KeyFile"]),
            "secureOnly": settings["SecureOnly"],
            "acceptAllCertificates": not settings["TrustNoClient"],
            # With an empty list it would trust every client, so its own certificate is always on it.
            "trustList": [Path(settings["Own"]["CertFile"]), *plant.trusted, *filter(None, [plant.user_certificate])],
        }
    return o6.Server(
        port=settings["Port"],
        applicationUri=settings["Own"]["URI"],
        accessControl=Users(),
        allowNonePolicyPassword=not settings["Secure"],
        **security,
    )


class Driven:
    """open62541 samples in C, and shows only that it reads a variable for a session."""

    NO_SAMPLES = (o6.NodeId("i=629"), o6.NodeId("i=761"))  # Read and ModifyMonitoredItems read it too

    def __init__(self, server: o6.Server, nodes: list[Any]) -> None:
        self.server, self.nodes = server, nodes
        self.values = [o6.DataValue() for _ in nodes]
        self.logged: dict[tuple[int, str], float] = {}
        self.only_reading = False
        for variable, node in enumerate(nodes):
            self.values[variable].value = 0.0
            server.implement(node, read=functools.partial(self.read, variable), write=lambda *_, **__: (o6.StatusCode.GOOD,))
        if nodes:
            server.onServiceNotification(self.note_service)

    def note_service(self, notification: Any) -> None:
        begins = notification.type == o6.NotificationType.SERVICE_BEGIN
        self.only_reading = begins and notification.payload["service-type"] in self.NO_SAMPLES

    def read(self, variable: int, node: Any, *, session: Any, **_: Any) -> tuple[Any, o6.DataValue]:
        value, item = self.values[variable], str(session.id if session else None)
        if not self.only_reading and self.logged.get((variable, item)) != value.value:
            self.logged[variable, item] = value.value
            plant.log_sample(item, value.value)
        return o6.StatusCode.GOOD, value

    async def drive(self, variable: int, number: float, source: datetime, _: datetime) -> None:
        value = self.values[variable] = o6.DataValue()
        # o6 converts through a float, which can fall just short of a whole millisecond.
        value.value, value.sourceTimestamp = number, o6.DateTime(source + timedelta(microseconds=500))
        if settings["History"]:  # It records what is written.
            await self.server.write([self.nodes[variable]], [value])


async def add_plant(server: o6.Server) -> plant.Counters:
    server.ns.append(sys.modules[__name__])
    idx = o6.ns.plant.index

    async def add_folder(name: str, values: dict[str, Any], writable: bool, history: bool = False) -> list[Any]:
        folder = f"ns={idx};s={name}"
        await server.addObject(name, server.objectsNode, nodeId=folder, typeDefinition="i=61", ns=idx)
        return [
            await server.addVariable(tag, folder, value, nodeId=f"{folder}.{tag}", writable=writable, historizing=history, ns=idx)
            for tag, value in values.items()
        ]

    counters = await add_folder("Counters", {f"c{i}": 0.0 for i in range(settings["Counters"])}, writable=False)
    station = {name: getattr(o6, kind)(value) for kind, value, names in plant.STATION for name in names}
    await add_folder("Station", station, writable=True)

    numbers = {f"d{i}": 0.0 for i in range(settings["Driven"])}
    driven = Driven(server, await add_folder("Driven", numbers, False, settings["History"]) if numbers else [])

    async def show(count: float, time: datetime) -> None:
        value = o6.DataValue()
        value.value, value.sourceTimestamp = count, o6.DateTime(time)
        for status in await server.write(counters, [value] * len(counters)):
            status.check()

    return plant.Counters(show, lambda message: server.createEvent("i=2041", message=message, severity=100), driven.drive)


def raise_loopback() -> None:
    siocsifflags, iff_up = 0x8914, 1
    with socket.socket() as control:
        fcntl.ioctl(control, siocsifflags, struct.pack("16sH22x", b"lo", iff_up))


async def copy(source: asyncio.StreamReader, target: asyncio.StreamWriter) -> None:
    with contextlib.closing(target), contextlib.suppress(ConnectionError):
        while data := await source.read(1 << 16):
            target.write(data)
            await target.drain()


async def relay(from_client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
    from_server, to_server = await asyncio.open_connection("127.0.0.1", settings["Port"])
    await asyncio.gather(copy(from_client, to_server), copy(from_server, to_client))


async def relay_calls(server: o6.Server) -> None:
    """Joins each connection from outside with a call of the server, which it takes to the client."""
    inside: asyncio.Queue[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = asyncio.Queue()
    turn, port = asyncio.Lock(), settings["Port"] + 1

    async def call(from_client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        async with turn:  # A new entry calls at once. An old one waits 15 s, which o6 has no setting for.
            entry = await server.addReverseConnect(f"opc.tcp://127.0.0.1:{port}")
            from_server, to_server = await inside.get()
            await asyncio.gather(copy(from_client, to_server), copy(from_server, to_client))
            await server.removeReverseConnect(entry)

    await asyncio.start_server(lambda reader, writer: inside.put_nowait((reader, writer)), "127.0.0.1", port)
    await asyncio.start_server(call, sock=socket.socket(fileno=3))


async def main() -> None:
    raise_loopback()
    server = new_server()
    if settings["History"]:
        server.config.setHistoryDatabase(capacity=10_000)
    counters = await add_plant(server)
    async with server:
        await (relay_calls(server) if settings["Calls"] else asyncio.start_server(relay, sock=socket.socket(fileno=3)))
        await counters.serve()


asyncio.run(main())
