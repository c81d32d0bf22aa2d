"""The plant on asyncua."""

import asyncio
from datetime import datetime
from typing import Any

from asyncua import Node, Server, ua
from asyncua.common.connection import SecureConnection, TransportLimits
from asyncua.common.utils import ServiceError
from asyncua.crypto import uacrypto
from asyncua.crypto.permission_rules import User, UserRole
from asyncua.server.internal_subscription import InternalSubscription
from cryptography import x509

from . import plant
from .plant import settings


class Users:
    def get_user(
        self, iserver: object, username: str | None = None, password: str | None = None, certificate: bytes | None = None
    ) -> User | None:
        if username is not None:
            known = (username, password) == (settings["Username"], settings["Password"])
        else:
            known = plant.anonymous or (certificate is not None and certificate == plant.user_certificate)
        return User(role=UserRole.User) if known else None


async def require_trust(certificate: x509.Certificate, _: ua.ApplicationDescription) -> None:
    if uacrypto.der_from_x509(certificate) not in plant.trusted:
        raise ServiceError(ua.StatusCodes.BadCertificateUntrusted)


def limit_token_lifetime() -> None:
    """asyncua grants any lifetime and has no setting for it, so the request is cut down first."""
    grant = SecureConnection.open

    def open_limited(self: SecureConnection, params: Any, server: Any) -> ua.OpenSecureChannelResult:
        params.RequestedLifetime = min(params.RequestedLifetime, settings["TokenLifetimeMS"])
        return grant(self, params, server)

    SecureConnection.open = open_limited


def log_samples(server: Server) -> None:
    """asyncua has no sampler: it queues every change."""
    enqueue = InternalSubscription.enqueue_datachange_event

    async def enqueue_logged(self: InternalSubscription, mid: int, eventdata: Any, maxsize: int) -> None:
        history = server.iserver.history_manager._sub  # It is filled through a subscription of its own.
        ours = history is not None and history.subscription_id == self.data.SubscriptionId
        if isinstance(value := eventdata.Value.Value.Value, float) and not ours:
            plant.log_sample(f"{self.data.SubscriptionId}.{mid}", value)
        await enqueue(self, mid, eventdata, maxsize)

    InternalSubscription.enqueue_datachange_event = enqueue_logged


async def secure(server: Server) -> None:
    await server.set_application_uri(settings["Own"]["URI"])
    await server.load_certificate(settings["Own"]["CertFile"])
    await server.load_private_key(settings["Own"]["KeyFile"])
    none = ua.SecurityPolicyType.NoSecurity
    policies = [] if settings["SecureOnly"] else [none]
    if settings["Secure"]:
        policies += [policy for policy in ua.SecurityPolicyType if policy != none]
        # asyncua tells every session to keep its requests within 64 KiB, so only small chunks make several.
        server.limits = TransportLimits(8192, 8192, max_chunk_count=8192, max_message_size=32 << 20)
    server.set_security_policy(policies)
    tokens = {
        ua.AnonymousIdentityToken: plant.anonymous,
        ua.UserNameIdentityToken: settings["Username"],
        ua.X509IdentityToken: settings["UserCertificate"],
    }
    server.set_identity_tokens([token for token, offered in tokens.items() if offered])
    if settings["TrustNoClient"]:
        server.set_certificate_validator(require_trust)
    limit_token_lifetime()


async def add_plant(server: Server) -> plant.Counters:
    idx = await server.register_namespace(plant.NAMESPACE)

    async def add_folder(name: str) -> Node:
        return await server.nodes.objects.add_folder(ua.NodeId(name, idx), ua.QualifiedName(name, idx))

    async def add_variable(folder: Node, name: str, value: object, kind: str) -> Node:
        node_id = ua.NodeId(f"{folder.nodeid.Identifier}.{name}", idx)
        return await folder.add_variable(node_id, ua.QualifiedName(name, idx), value, ua.VariantType[kind])

    folder = await add_folder("Counters")
    counters = [await add_variable(folder, f"c{i}", 0.0, "Double") for i in range(settings["Counters"])]
    folder = await add_folder("Station")
    for kind, value, names in plant.STATION:
        for name in names:
            await (await add_variable(folder, name, value, kind)).set_writable()
    if settings["Types"]:
        from .types import add_types

        await add_types(server, idx, await add_folder("Types"))

    if settings["Driven"]:
        folder = await add_folder("Driven")
        log_samples(server)
    driven = [await add_variable(folder, f"d{i}", 0.0, "Double") for i in range(settings["Driven"])]
    for node in driven if settings["History"] else []:
        await server.historize_node_data_change(node, period=None)

    async def drive(variable: int, number: float, source: datetime, own: datetime) -> None:
        value = ua.DataValue(ua.Variant(number, ua.VariantType.Double), SourceTimestamp=source, ServerTimestamp=own)
        await server.write_attribute_value(driven[variable].nodeid, value)

    async def show(count: float, time: datetime) -> None:
        value = ua.DataValue(ua.Variant(count, ua.VariantType.Double), SourceTimestamp=time, ServerTimestamp=time)
        for counter in counters:
            await server.write_attribute_value(counter.nodeid, value)

    events = await server.get_event_generator()
    events.event.Severity = 100
    return plant.Counters(show, lambda message: events.trigger(message=message), drive)


async def main() -> None:
    server = Server(user_manager=Users())
    await server.init()
    server.set_endpoint(f"opc.tcp://127.0.0.1:{settings['Port']}")
    await secure(server)
    counters = await add_plant(server)
    async with server:
        await counters.serve()


asyncio.run(main())
