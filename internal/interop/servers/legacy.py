"""asyncua with the habits of older PLCs: a folder for each. Its one argument is the port."""

import asyncio
import struct
import sys

from asyncua import Node, Server, ua
from asyncua.common.type_dictionary_builder import DataTypeDictionaryBuilder, StructNode

NAMESPACE = "urn:plant"
Type = ua.VariantType


class Plant:
    def __init__(self, server: Server, index: int) -> None:
        self.server, self.index = server, index

    def names(self, path: str) -> tuple[ua.NodeId, ua.QualifiedName]:
        return ua.NodeId(ua.String(path), ua.Int16(self.index)), ua.QualifiedName(path.rpartition(".")[2], self.index)

    def parent(self, path: str) -> Node:
        return self.server.get_node(self.names(path.rpartition(".")[0])[0])

    async def folder(self, name: str) -> None:
        await self.server.nodes.objects.add_folder(*self.names(name))

    async def variable(self, path: str, value: object, kind: ua.VariantType, declared: ua.NodeId | None = None) -> Node:
        return await self.parent(path).add_variable(*self.names(path), ua.Variant(value, kind), datatype=declared)

    async def property(self, path: str, value: object, kind: ua.VariantType) -> None:
        await self.parent(path).add_property(*self.names(path), ua.Variant(value, kind))

    async def structure(self, path: str, of: StructNode, body: bytes) -> Node:
        value = ua.ExtensionObject(TypeId=of.node_ids[2], Body=ua.ByteString(body))
        return await self.variable(path, value, Type.ExtensionObject, of.data_type)

    async def set_status(self, node: Node, value: ua.Variant, status: int) -> None:
        await self.server.write_attribute_value(node.nodeid, ua.DataValue(value, ua.StatusCode(ua.UInt32(status))))


def standard(number: int) -> ua.NodeId:
    return ua.NodeId(ua.Int32(number))


async def add_structures(plant: Plant) -> None:
    dictionary = DataTypeDictionaryBuilder(plant.server, plant.index, NAMESPACE, "Types")
    await dictionary.init()
    motor = await dictionary.create_data_type("Motor")
    motor.add_field("Rpm", "Int16")
    motor.add_field("Warm", "Boolean")
    mixer = await dictionary.create_data_type("Mixer")
    mixer.add_field("Recipe", "String")
    mixer.add_field("Drive", motor)
    mixer.add_field("Doses", "Float", is_array=True)
    vendor = await dictionary.create_data_type("Vendor")
    vendor.add_field("Inner", "Unpublished")
    batch = await dictionary.create_data_type("Batch")
    await dictionary.set_dict_byte_string()
    fields = [ua.StructureField(Name=ua.String("Size"), DataType=standard(ua.ObjectIds.Int16), ValueRank=ua.Int32(-1))]
    definition = ua.StructureDefinition(batch.node_ids[2], standard(ua.ObjectIds.Structure), Fields=fields)
    await plant.server.get_node(batch.data_type).write_data_type_definition(definition)

    await plant.folder("Dictionary")
    await plant.structure("Dictionary.Mixer", mixer, struct.pack("<i3sh?iff", 3, b"rye", 900, True, 2, 0.5, 2))
    await plant.variable("Dictionary.Mixer.Recipe", "rye", Type.String)

    await plant.folder("Undescribed")
    await plant.structure("Undescribed.Sealed", vendor, bytes([0, 255, 16]))
    await plant.structure("Undescribed.Open", vendor, bytes([4]))
    await plant.variable("Undescribed.Open.Inner", 4, Type.Byte)

    await plant.folder("Misfit")
    await plant.structure("Misfit.Batch", batch, bytes(5))

    await plant.folder("Unreadable")
    closed = await plant.structure("Unreadable.Motor", motor, bytes(3))
    await plant.set_status(closed, ua.Variant(), ua.StatusCodes.BadNotReadable)
    await plant.variable("Unreadable.Motor.Rpm", 700, Type.Int16)
    heaters = await plant.variable("Unreadable.Heaters", None, Type.Null, standard(ua.ObjectIds.Float))
    await heaters.write_value_rank(1)
    await plant.variable("Unreadable.Heaters.0", 180.0, Type.Float)


async def add_plain_values(plant: Plant) -> None:
    await plant.folder("Silo")
    await plant.property("Silo.Grain", "wheat", Type.String)
    await plant.variable("Silo.Weight", 12.5, Type.Double)
    await plant.variable("Silo.Weight.Tare", 2.0, Type.Double)
    await plant.property("Silo.Weight.EURange", ua.Range(ua.Double(0), ua.Double(40)), Type.ExtensionObject)

    await plant.folder("Odd")
    mask = await plant.variable("Odd.Mask", bytes([1, 2, 255]), Type.ByteString, standard(ua.ObjectIds.Byte))
    await mask.write_value_rank(1)
    forced = await plant.variable("Odd.Forced", 0, Type.Int32)
    await plant.set_status(forced, ua.Variant(4, Type.Int32), ua.StatusCodes.GoodLocalOverride)


async def main() -> None:
    server = Server()
    await server.init()
    server.set_endpoint(f"opc.tcp://127.0.0.1:{sys.argv[1]}")
    server.set_security_policy([ua.SecurityPolicyType.NoSecurity])
    plant = Plant(server, await server.register_namespace(NAMESPACE))
    await add_structures(plant)
    await add_plain_values(plant)
    async with server:
        print("model: listening")
        await asyncio.Event().wait()


asyncio.run(main())
