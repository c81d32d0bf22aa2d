// @ts-check
// Twin presses, as a PLC shows them: raw counts, a status word and German names. ../doc.go describes them.
"use strict";

const fs = require("node:fs");
const path = require("node:path");
const opcua = require("node-opcua");

const { DataType, VariantArrayType } = opcua;

/**
 * The server numbers the nodes itself. Every other start builds the presses in reverse, so that each
 * gets the other's ids, as after a download.
 * @param {opcua.UAObject} hall
 * @param {string} dir lasts from one start to the next
 */
function addPresses(hall, dir) {
  const log = path.join(dir, "starts");
  fs.appendFileSync(log, ".");
  const starts = fs.statSync(log).size;
  const namespace = hall.namespace;
  const mode = namespace.addEnumerationType({ browseName: "PressMode", enumeration: ["Off", "Manual", "Automatic"] });
  for (const number of starts % 2 ? [1, 2] : [2, 1]) {
    const press = namespace.addObject({ organizedBy: hall, browseName: `Press${number}` });
    const hydraulics = namespace.addObject({ componentOf: press, browseName: "Hydraulik" });
    /**
     * @param {opcua.UAObject} componentOf
     * @param {opcua.AddVariableOptionsWithoutValue} options
     * @param {opcua.VariantOptions} value
     */
    const add = (componentOf, options, value) =>
      namespace.addVariable({ componentOf, minimumSamplingInterval: 0, ...options }).setValueFromSource(value);
    add(hydraulics, { browseName: "Öl Druck", dataType: "Int16" }, { dataType: DataType.Int16, value: 13824 / number });
    add(press, { browseName: "Stückzähler", dataType: "Int32" }, { dataType: DataType.Int32, value: 100 * number + starts });
    add(press, { browseName: "Statuswort", dataType: "UInt16" }, { dataType: DataType.UInt16, value: number === 1 ? 1 : 8 });
    add(press, { browseName: "Modus", dataType: mode, description: "Operating mode" }, { dataType: DataType.Int32, value: 3 - number });
    add(
      press,
      { browseName: "Zonen", dataType: "Int16", valueRank: 1 },
      { dataType: DataType.Int16, arrayType: VariantArrayType.Array, value: [1803, 1900 + number] },
    );
    add(
      press,
      { browseName: "Hub", dataType: "Range" },
      { dataType: DataType.ExtensionObject, value: new opcua.Range({ low: 0, high: 400 + number }) },
    );
  }
}

module.exports = { addPresses };
