// The traffic lights. Each is { light, label }, and has `problem` if an operator should act.

import { duration, secondsSince } from "./format.js";

// As in the alert rules: a daily load may be two hours late.
const OVERDUE_SECONDS = 26 * 3600;

const green = (label) => ({ light: "green", label });
const yellow = (label, problem) => ({ light: "yellow", label, problem });
const red = (label, problem) => ({ light: "red", label, problem });

export function subscriptionHealth(status) {
  const request = status.openRequest;
  const lag = secondsSince(status.oldestPendingTime);
  if (status.cutOff) return red("Cut off", status.cutOff);
  if (request?.state === "REQUEST_STATE_FAILED") {
    return red("Failed", request.message || "The consumer gave no reason.");
  }
  if (lag > OVERDUE_SECONDS) return red("Stuck", `Records have waited for ${duration(lag)}.`);
  if (request) return yellow("Request open");
  if (status.awaitedSources?.length) return yellow("Awaits snapshot");
  if (!status.initialized) return yellow("Needs init");
  if (status.changedSources?.length) return yellow("Change waiting");
  return green(status.pending?.luws ? "Delta waiting" : "Up to date");
}

export function requestHealth({ state }) {
  return {
    REQUEST_STATE_PREPARING: yellow("Preparing"),
    REQUEST_STATE_OPEN: yellow("Open"),
    REQUEST_STATE_CONFIRMED: green("Confirmed"),
    REQUEST_STATE_FAILED: red("Failed"),
    REQUEST_STATE_CANCELLED: { light: "grey", label: "Cancelled" },
  }[state];
}

export function extractorHealth(status) {
  const silence = secondsSince(status.successTime);
  if (status.failing) return red("Failed", status.error || "The extractor gave no reason.");
  if (silence > OVERDUE_SECONDS) return yellow("Silent", `No success for ${duration(silence)}.`);
  return status.successTime ? green("Succeeded") : yellow("Never run");
}

export const storeHealth = (server) =>
  server.full ? red("Full", "Pushes are refused until space is freed.") : green("Taking pushes");

/** Orders red before yellow before green. */
export const severity = ({ light }) => ["green", "yellow", "red"].indexOf(light);
