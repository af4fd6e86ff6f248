// Figures as people read them. Counts and positions stay exact at any size.

import { now } from "./api.js";

const SHORT_TEXT = 40;

const whole = new Intl.NumberFormat("en");
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

export const big = (value) => BigInt(value ?? 0);
export const count = (value) => whole.format(big(value));
export const roughly = (value) => compact.format(value);
export const plural = (value, noun) => `${count(value)} ${noun}${big(value) === 1n ? "" : "s"}`;

/** An exact number such as "+1234.50", with its thousands set apart. */
export const grouped = (figure) => figure.replace(/\d+/, count);

/** The beginning of a long text, on one line. */
export function shortened(text) {
  const characters = [...text.slice(0, 2 * SHORT_TEXT + 1).replace(/\r\n|[\r\n]/g, "↵")];
  return characters.slice(0, SHORT_TEXT).join("") + (characters.length > SHORT_TEXT ? "…" : "");
}

export function size(bytes = 0) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
  const power = Math.floor(Math.log2(Math.max(Number(bytes), 1)) / 10);
  return `${(Number(bytes) / 1024 ** power).toFixed(power ? 1 : 0)} ${units[power]}`;
}

export function duration(seconds) {
  if (seconds < 120) return `${Math.floor(seconds)} s`;
  if (seconds < 2 * 3600) return `${Math.floor(seconds / 60)} min`;
  if (seconds < 2 * 86400) return `${Math.floor(seconds / 3600)} h`;
  return `${Math.floor(seconds / 86400)} days`;
}

export const secondsSince = (time) => (time ? Math.max(0, now() - Date.parse(time)) / 1000 : 0);

export const utc = (time) => `${time.slice(0, 10)} ${time.slice(11, 19)}`;

/** REQUEST_MODE_INIT_NO_DATA reads "init-no-data". */
export const enumName = (value) => value.split("_").slice(2).join("-").toLowerCase();

export const OPERATORS = {
  EQ: "=", NE: "≠", LT: "<", LE: "≤", GT: ">", GE: "≥",
  BT: "between", NB: "not between", CP: "matches", NP: "does not match",
};

export function rangeText({ field, sign, option = "OPTION_EQ", low = "", high = "" }) {
  const name = option.slice("OPTION_".length);
  const bounds = name === "BT" || name === "NB" ? `${low} and ${high}` : low;
  return `${sign === "SIGN_EXCLUDE" ? "except " : ""}${field} ${OPERATORS[name]} ${bounds}`;
}
