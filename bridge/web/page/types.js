// The JSON that the bridge sends, as far as the page reads it. Package status documents the fields.
// Go writes an empty list or map as null.

/** @typedef {"ok" | "warning" | "problem" | "unknown"} Level */
/** @typedef {{level: Level, word: string, reason: string}} Answer */
/** @typedef {{level: Level, title: string, detail: string}} Finding */
/** @typedef {{level: Level, headline: string, arriving: Answer, safe: Answer, findings: Finding[]}} Verdict */

/**
 * @typedef {{
 *   version: string, location: string, now_ms: number, uptime_seconds: number,
 *   collecting: boolean, delivering: boolean, config: {path: string}, verdict: Verdict,
 *   sources: Source[] | null, spool: Spool, uns: UNS, destinations: Destination[] | null, gaps: Gap[] | null,
 *   exchange: {flows: Flow[] | null, recent: Outcome[] | null, pending: number, pending_seconds: number, keys: number},
 *   outages: Outage[] | null,
 * }} Status
 */

/**
 * @typedef {{
 *   name: string, endpoint: string, connected: boolean, since_ms: number, warnings: string[] | null,
 *   product: string, security: string, resumed: string, guarantee: Guarantee | null,
 *   skew_seconds: number, certificate_expiry_ms: number, tags: number, not_good: number,
 *   shifted: number, jumped_back: number, values_per_second: number,
 *   complete_from_ms: number, complete_until_ms: number,
 *   backfill: {state: string, values: number, recovered: Recovered[] | null},
 * }} Source
 */

/** @typedef {{location: string, cause: string, from_ms: number, until_ms: number, values: number, tags: number}} Recovered */
/** @typedef {{kind: string, name: string, from_ms: number, until_ms: number, problem: string}} Outage */
/** @typedef {{ms: number, stored: number, delivered: number, backlog: number, first?: boolean}} Point */
/** @typedef {{sentence: string, hold_seconds: number, republishes: boolean, queue: number}} Guarantee */

/**
 * @typedef {{
 *   problem: string, warning: string, backlog: number, urgent_backlog: number, oldest_age_seconds: number,
 *   hours_left: number | null, bytes: number, max_bytes: number, free_bytes: number, values_per_second: number,
 *   catch_up_seconds: number | null,
 * }} Spool
 */

/**
 * @typedef {{
 *   brokers: string[] | null, topic: string, connected: boolean, since_ms: number,
 *   warnings: string[] | null, unsafe: string, delivered: number, sent_bytes: number, values_per_second: number,
 * }} UNS
 */

/** @typedef {UNS & {name: string, kind: string, backlog: number, oldest_age_seconds: number, gaps: Gap[] | null}} Destination */

/**
 * @typedef {{
 *   source: string, location: string, cause: string, from_ms: number, until_ms: number,
 *   values: number | null, tags: string[] | null, sent: boolean, destination?: string,
 * }} Gap
 */

/**
 * @typedef {{
 *   kind: string, source: string, name: string, problem: string, results: Record<string, number> | null,
 *   declined: number, pending: number, pending_seconds: number, pending_key: string,
 * }} Flow
 */

/**
 * @typedef {{
 *   ms: number, kind: string, source: string, name: string, key: string, result: string, ok: boolean, detail: string,
 *   approved: boolean | null,
 * }} Outcome
 */

/**
 * @typedef {{
 *   source: string, name: string, node: string, unit: string, value: string,
 *   timestamp_ms: number, quality: string, problem: string,
 * }} Tag
 */

/**
 * @typedef {{
 *   made: number, delivered: number, in_flight: number, announced: number, lost: number,
 *   cable_pulled: boolean, uplink_cut: boolean, bridge_down: boolean,
 * }} Demo
 */

export {};
