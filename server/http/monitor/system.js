// The figures of one source system, read again and again, with their recent past for the charts.

import { listAll } from "./api.js";
import { big } from "./format.js";
import { subscriptionHealth } from "./health.js";

const HISTORY_MS = 5 * 60_000;

const sum = (items, figure) => items.reduce((total, item) => total + big(figure(item)), 0n);

export class SourceSystem {
  loaded = false;
  sources = [];
  subscriptions = [];
  extractors = [];
  pending = 0n;
  #samples = new Map();

  constructor(name) {
    this.name = name;
  }

  async refresh() {
    const system = this.name;
    const [sources, subscriptions, extractors] = await Promise.all([
      listAll("ListSources", "sources", { system, omitFields: true }),
      listAll("ListSubscriptions", "subscriptions", { system }),
      listAll("ListExtractors", "extractors", { system }),
    ]);
    this.subscriptions = subscriptions.map((status) => (
      { ...status, name: status.subscription.name, health: subscriptionHealth(status) }));
    this.sources = sources.map((status) => ({ ...status, name: status.source.name }));
    this.extractors = extractors;
    this.pending = sum(this.subscriptions, (each) => each.pending?.records);
    this.loaded = true;
    this.#sample();
  }

  /** Points [time, records] of a DataSource or subscription or, without one, the whole system. */
  backlog(item) {
    return (this.#samples.get(keyOf(item)) ?? []).map(({ time, pending }) => [time, pending]);
  }

  /** Points [time, records a second] of a DataSource or, without one, the whole system. */
  inflow(source) {
    const samples = this.#samples.get(keyOf(source)) ?? [];
    return samples.slice(1).map(({ time, queued }, index) => {
      const before = samples[index];
      return [time, (Math.max(0, Number(queued - before.queued)) * 1000) / (time - before.time || 1)];
    });
  }

  #sample() {
    const time = performance.now();
    const samples = new Map();
    const add = (item, pending, queued) => {
      const recent = (this.#samples.get(keyOf(item)) ?? []).filter((s) => s.time > time - HISTORY_MS);
      samples.set(keyOf(item), [...recent, { time, pending: Number(pending ?? 0), queued: big(queued) }]);
    };
    add(undefined, this.pending, sum(this.sources, (each) => each.queued?.records));
    for (const each of this.sources) add(each, each.pending?.records, each.queued?.records);
    for (const each of this.subscriptions) add(each, each.pending?.records);
    this.#samples = samples;
  }
}

const keyOf = (item) => (item ? `${item.source ? "source" : "subscription"} ${item.name}` : "");
