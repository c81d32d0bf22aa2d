// @ts-check
// The plant on node-opcua. ../doc.go describes the plant, and ../server.go the settings and orders.
"use strict";

const { X509Certificate } = require("node:crypto");
const fs = require("node:fs");
const path = require("node:path");
const readline = require("node:readline");
const opcua = require("node-opcua");

const { DataType, MessageSecurityMode, SecurityPolicy, StatusCodes } = opcua;
const settings = JSON.parse(process.argv[2]);

const station = {
  Boolean: { value: false, names: ["Ask", "AskAck", "Finished", "FinishedAck", "Approved", "ReplyReady"] },
  String: { value: "", names: ["Part", "ReplyPart", "Blob"] },
  Int32: { value: 0, names: ["Station", "ReplyStation"] },
  Double: { value: 0, names: ["Torque", "Setpoint"] },
};
const countingStation = {
  ...station,
  Boolean: { value: false, names: ["Approved"] },
  UInt16: { value: 0, names: ["Ask", "AskAck", "Finished", "FinishedAck", "ReplyReady"] },
};

/** Counts by the clock. A late count keeps the time at which it was due, so a stall skips none. */
class Counters {
  count = 0;
  events = 0;
  running = !settings.Paused;
  /** When the present count was due, in Unix milliseconds. */
  due = Date.now();

  /** @param {opcua.Namespace} namespace */
  constructor(namespace) {
    const folder = addFolder(namespace, "Counters");
    this.server = namespace.addressSpace.rootFolder.objects.server;
    this.nodes = Array.from({ length: settings.Counters }, (_, i) => addVariable(folder, `c${i}`, "Double"));
    this.show();
  }

  show() {
    const time = new Date(this.due);
    for (const node of this.nodes) {
      node.setValueFromSource({ dataType: DataType.Double, value: this.count }, StatusCodes.Good, time);
    }
  }

  /** Makes at most one count a turn, so that catching up doesn't starve the clients. */
  run() {
    const period = 1000 / settings.Rate;
    if (this.running && this.due + period <= Date.now()) {
      this.due += period;
      this.count++;
      this.show();
      this.raiseEvents();
    }
    setTimeout(() => this.run(), this.running ? Math.max(0, this.due + period - Date.now()) : 100);
  }

  raiseEvents() {
    while (this.events + 1 <= this.count / settings.Rate) {
      this.server.raiseEvent("BaseEventType", {
        message: { dataType: DataType.LocalizedText, value: { text: `event ${++this.events}` } },
        severity: { dataType: DataType.UInt16, value: 100 },
      });
    }
  }

  /** @param {string} order */
  obey(order) {
    if (order === "pause") {
      this.running = false;
    } else if (order === "resume" && !this.running) {
      this.running = true;
      this.due = Date.now();
    }
    console.log("plant: count", this.count);
  }
}

/** @param {opcua.Namespace} namespace @param {string} name */
function addFolder(namespace, name) {
  return namespace.addFolder(namespace.addressSpace.rootFolder.objects, { browseName: name, nodeId: `s=${name}` });
}

/** @param {opcua.UAObject} folder @param {string} name @param {string} dataType */
function addVariable(folder, name, dataType) {
  return folder.namespace.addVariable({
    organizedBy: folder,
    browseName: name,
    nodeId: `s=${folder.browseName.name}.${name}`,
    dataType,
    minimumSamplingInterval: 0,
  });
}

/** @param {opcua.UAObject} folder @param {Record<string, {value: unknown, names: string[]}>} nodes */
function addStation(folder, nodes) {
  for (const [dataType, { value, names }] of Object.entries(nodes)) {
    for (const name of names) {
      addVariable(folder, name, dataType).setValueFromSource({ dataType, value });
    }
  }
}

/**
 * Adds the folder Driven, and prints what enters any item's queue.
 * @param {opcua.Namespace} namespace
 * @returns {(variable: number, value: number, sourceMS: number, serverMS: number) => void}
 */
function addDriven(namespace) {
  const folder = addFolder(namespace, "Driven");
  const nodes = Array.from({ length: settings.Driven }, (_, i) => addVariable(folder, `d${i}`, "Double"));
  for (const node of settings.History ? nodes : []) {
    namespace.addressSpace.installHistoricalDataNode(node, { maxOnlineValues: 100000 });
  }
  const enqueue = opcua.MonitoredItem.prototype._enqueue_value;
  opcua.MonitoredItem.prototype._enqueue_value = function (sample) {
    if (nodes.includes(this.node)) {
      console.log(`plant: sampled ${this.$subscription.id}.${this.monitoredItemId} ${sample.value.value} ${Date.now()}`);
    }
    enqueue.call(this, sample);
  };
  return (variable, value, sourceMS, serverMS) => {
    const times = { sourceTimestamp: new Date(sourceMS), serverTimestamp: new Date(serverMS) };
    // setValueFromSource would give both timestamps one time.
    nodes[variable]._internal_set_dataValue(new opcua.DataValue({ value: { dataType: DataType.Double, value }, ...times }));
  };
}

/** @param {opcua.Namespace} namespace */
function addAlarm(namespace) {
  const server = namespace.addressSpace.rootFolder.objects.server;
  namespace.addressSpace.installAlarmsAndConditionsService();
  const oven = namespace.addObject({ browseName: "Oven", nodeId: "s=Oven", eventSourceOf: server });
  const alarm = namespace.instantiateAlarmCondition("AlarmConditionType", {
    browseName: "Overheat",
    nodeId: "s=Oven.Overheat",
    componentOf: oven,
    conditionSource: oven,
    inputNode: opcua.NodeId.nullNodeId,
  });
  alarm.activateAlarm();
  alarm.raiseNewCondition({ message: "Overheat", severity: 800, quality: StatusCodes.Good, retain: true });
}

/** @param {string} name @param {boolean} trustAny @param {Buffer[]} trusted */
async function certificateManager(name, trustAny, trusted) {
  const rootFolder = path.join(settings.Dir, name);
  // A key in its place spares the time that making one would take.
  fs.cpSync(settings.Own.KeyFile, path.join(rootFolder, "own/private/private_key.pem"));
  const manager = new opcua.OPCUACertificateManager({ rootFolder, automaticallyAcceptUnknownCertificate: trustAny });
  await manager.initialize();
  for (const certificate of trusted) {
    await manager.trustCertificate(certificate);
  }
  return manager;
}

async function securityOptions() {
  const open = !settings.SecureOnly;
  const policies = ["Basic128Rsa15", "Basic256", "Basic256Sha256", "Aes128_Sha256_RsaOaep", "Aes256_Sha256_RsaPss"];
  const clients = settings.Trusted.map((/** @type {string} */ der) => Buffer.from(der, "base64"));
  const users = settings.UserCertificate ? [new X509Certificate(fs.readFileSync(settings.User.CertFile)).raw] : [];
  return {
    certificateFile: settings.Own.CertFile,
    privateKeyFile: settings.Own.KeyFile,
    serverCertificateManager: await certificateManager("clients", !settings.TrustNoClient, clients),
    userCertificateManager: await certificateManager("users", false, users),
    securityPolicies: [...(open ? ["None"] : []), ...(settings.Secure ? policies : [])].map((p) => SecurityPolicy[p]),
    securityModes: [
      ...(open ? [MessageSecurityMode.None] : []),
      ...(settings.Secure ? [MessageSecurityMode.Sign, MessageSecurityMode.SignAndEncrypt] : []),
    ],
    defaultSecureTokenLifetime: settings.TokenLifetimeMS,
    allowAnonymous: !settings.Username && !settings.UserCertificate,
    userManager: {
      /** @param {string} name @param {string} password */
      isValidUser: (name, password) => name !== "" && name === settings.Username && password === settings.Password,
    },
  };
}

async function main() {
  opcua.ServerSecureChannelLayer.g_MinimumSecureTokenLifetime = 1;
  const server = new opcua.OPCUAServer({
    host: "127.0.0.1",
    hostname: "127.0.0.1",
    port: settings.Port,
    serverInfo: { applicationUri: settings.Own.URI },
    maxConnectionsPerEndpoint: 200,
    // With any other rate, node-opcua merges the changes that fall within it.
    serverCapabilities: { minSupportedSampleRate: 0, maxSessions: 200, maxSubscriptions: 1000 },
    reverseConnect: settings.Calls
      ? { connections: [{ endpointUrl: `opc.tcp://${settings.Calls}` }], reconnectDelay: 200, maxReconnectDelay: 1000 }
      : undefined,
    ...(await securityOptions()),
  });
  await server.initialize();
  const namespace = server.engine.addressSpace.registerNamespace("urn:plant");
  const counters = new Counters(namespace);
  addStation(addFolder(namespace, "Station"), station);
  for (const twin of settings.Twins ? ["P1", "P2"] : []) {
    addStation(addFolder(namespace, twin), countingStation);
  }
  addAlarm(namespace);
  const set = settings.Driven ? addDriven(namespace) : undefined;
  if (settings.Types) {
    await require("./types.js").addTypes(server, namespace, addFolder(namespace, "Types"));
  }
  if (settings.Presses) {
    require("./presses.js").addPresses(addFolder(namespace, "Hall"), settings.Dir);
  }
  await server.start();

  process.on("SIGTERM", () => server.shutdown(0).then(() => process.exit()));
  readline.createInterface({ input: process.stdin }).on("line", (line) => {
    const [order, ...numbers] = line.split(" ");
    if (order === "set") {
      set(...numbers.map(Number));
    } else if (order === "echo") {
      console.log(`plant: ${line}`);
    } else {
      counters.obey(order);
    }
  });
  counters.due = Date.now();
  counters.run();
  console.log("plant: listening");
}

main();
