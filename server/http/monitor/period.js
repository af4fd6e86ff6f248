// The time that a list covers. It is in the address as `since` and `until`, in UTC.

import { now } from "./api.js";
import { h } from "./dom.js";
import { button, form } from "./parts.js";
import { currentRoute, here } from "./route.js";

const DAY_MS = 86_400_000;

/** The two parameters, for the address of another list. */
export function period() {
  const { parameters } = currentRoute();
  return { since: parameters.get("since"), until: parameters.get("until") };
}

export const hasPeriod = () => Object.values(period()).some(Boolean);

/** The `time` of a listing's request. */
export function timeRange() {
  const timestamp = (typed) => (typed ? `${typed}${/T\d\d:\d\d$/.test(typed) ? ":00" : ""}Z` : undefined);
  return { since: timestamp(period().since), until: timestamp(period().until) };
}

export function periodForm() {
  const midnight = (daysAgo) => `${new Date(now() - daysAgo * DAY_MS).toISOString().slice(0, 10)}T00:00`;
  const choice = (id, text, since, until) => button(id, here({ since, until, from: null, cursor: null }), text);
  const input = (name, label) =>
    h("label", {}, label, h("input", { id: name, name, type: "datetime-local", value: period()[name] }));
  return h("div", { class: "period" },
    form(({ since, until }) => ({ since: since || null, until: until || null }),
      input("since", "Since (UTC)"), input("until", "before"), h("button", { id: "show-period" }, "Show")),
    choice("yesterday", "Yesterday", midnight(1), midnight(0)),
    choice("today", "Today", midnight(0), null),
    hasPeriod() && choice("any-time", "Any time", null, null));
}
