// @ts-check
// A machine tool and an RFID reader on node-opcua, as their companion specifications model them.
// ../models.go gives the arguments, and reads the list of variables that is printed.
"use strict";

const fs = require("node:fs");
const path = require("node:path");
const opcua = require("node-opcua");
const { nodesets } = require("node-opcua-nodesets");

const [folder, certificateFile, privateKeyFile, applicationUri, port] = process.argv.slice(2);
const { BrowseDirection, NodeClass } = opcua;
const foundations = [nodesets.standard, nodesets.di, nodesets.ia, nodesets.isa95JobControl, nodesets.machineryJobs];

/**
 * Lists the paths of a type's parts, inherited and nested ones too, which makes them all wanted.
 * @param {opcua.BaseNode | null} node @param {number} depth @returns {string[]}
 */
function partsOf(node, depth) {
  if (!node || depth === 0) {
    return [];
  }
  const isType = node.nodeClass === NodeClass.ObjectType || node.nodeClass === NodeClass.VariableType;
  const base = isType ? /** @type {opcua.UAObjectType} */ (node).subtypeOfObj : /** @type {opcua.UAObject} */ (node).typeDefinitionObj;
  const own = node.getAggregates().flatMap((part) => {
    const name = part.browseName.name ?? "";
    if (name.startsWith("<") || part.nodeClass === NodeClass.Method) {
      return [];
    }
    return [name, ...partsOf(part, depth - 1).map((below) => `${name}.${below}`)];
  });
  return [...new Set([...own, ...partsOf(base, depth)])];
}

/** @param {opcua.UAObject} plant @param {string} specification @param {string} typeName @param {string} browseName */
function addMachine(plant, specification, typeName, browseName) {
  const space = plant.addressSpace;
  const type = space.findObjectType(typeName, space.getNamespaceIndex(`http://opcfoundation.org/UA/${specification}/`));
  if (!type) {
    throw new Error(`${specification} has no ${typeName}`);
  }
  type.instantiate({ browseName, organizedBy: plant, namespace: plant.namespace, optionals: partsOf(type, 5) });
}

/** @param {opcua.BaseNode} node */
function address(node) {
  return `nsu=${node.namespaceUri};${node.nodeId.toString().replace(/^ns=\d+;/, "")}`;
}

/** Follows every hierarchical reference, as a plain browse does. @param {opcua.BaseNode} root */
function variablesBelow(root) {
  const found = new Set([root]);
  for (const node of found) {
    for (const child of node.findReferencesExAsObject("HierarchicalReferences", BrowseDirection.Forward)) {
      if (child.nodeClass === NodeClass.Object || child.nodeClass === NodeClass.Variable) {
        found.add(child);
      }
    }
  }
  const isVariable = (/** @type {opcua.BaseNode} */ node) => node.nodeClass === NodeClass.Variable;
  return [...found].filter(isVariable).map((node) => ({
    Node: address(node),
    Name: node.browseName.name,
    Parents: node.findReferencesExAsObject("Aggregates", BrowseDirection.Inverse).filter(isVariable).map(address),
  }));
}

/** @param {string} name */
function certificateManager(name) {
  const rootFolder = path.join(folder, name);
  // A key in its place spares the time that making one would take.
  fs.cpSync(privateKeyFile, path.join(rootFolder, "own/private/private_key.pem"));
  return new opcua.OPCUACertificateManager({ rootFolder });
}

async function main() {
  const server = new opcua.OPCUAServer({
    host: "127.0.0.1",
    hostname: "127.0.0.1",
    port: Number(port),
    serverInfo: { applicationUri },
    certificateFile,
    privateKeyFile,
    serverCertificateManager: certificateManager("clients"),
    userCertificateManager: certificateManager("users"),
    securityPolicies: [opcua.SecurityPolicy.None],
    securityModes: [opcua.MessageSecurityMode.None],
    nodeset_filename: [...foundations, nodesets.machinery, nodesets.machineTool, nodesets.autoId],
  });
  await server.initialize();
  const space = /** @type {opcua.AddressSpace} */ (server.engine.addressSpace);
  const plant = space.registerNamespace("urn:plant").addFolder(space.rootFolder.objects, { browseName: "Plant", nodeId: "s=Plant" });
  addMachine(plant, "MachineTool", "MachineToolType", "Lathe");
  addMachine(plant, "Machinery", "MachineIdentificationType", "Nameplate");
  addMachine(plant, "AutoID", "RfidReaderDeviceType", "Gate");
  await server.start();
  console.log("model: listening", JSON.stringify(variablesBelow(plant)));
}

main();
