// The figures of one source system, read again and again, with their recent past for the charts.

import { listAll } from "./api.js";
import { big } from "./format.js";
import { extractorHealth, pipelineHealth, subscriptionHealth } from "./health.js";

const HISTORY_MS = 5 * 60_000;

const sum = (items, figure) => items.reduce((total, item) => total + big(figure(item)), 0n);

export class SourceSystem {
  loaded = false;
  sources = [];
  subscriptions = [];
  extractors = [];
  pipelines = [];
  pending = 0n;
  #samples = new Map();

  constructor(name) {
    this.name = name;
  }

  /** Takes the problems of all source systems. */
  async refresh(allProblems) {
    const system = this.name;
    const [sources, subscriptions, extractors, jobs] = await Promise.all([
      listAll("ListSources", "sources", { system, omitFields: true }),
      listAll("ListSubscriptions", "subscriptions", { system }),
      listAll("ListExtractors", "extractors", { system }),
      listAll("ListJobs", "jobs", { system }),
    ]);
    const problems = allProblems.filter((problem) => problem.system === system);
    const problemsOf = (name) => problems.filter((problem) => problem.subscription === name);
    const jobsByName = new Map(jobs.map((status) => [jobKey(status.job), status]));

    this.sources = sources.map((status) => ({ ...status, name: status.source.name }));
    this.subscriptions = subscriptions.map((status) => {
      const { name } = status.subscription;
      const [job, own] = [jobsByName.get(name), problemsOf(name)];
      return { ...status, name, job, problems: own, health: subscriptionHealth(status, job, own) };
    });
    this.pipelines = jobs.filter(({ job }) => job.kind === "KIND_PIPELINE").map((status) => {
      const { name } = status.job;
      const subscription = this.subscriptions.find((each) => each.name === name);
      const own = problemsOf(name);
      return { ...status, name, subscription, problems: own, health: pipelineHealth(status, own) };
    });
    this.extractors = extractors.map((status) => {
      const name = `${status.source} ${status.job}`;
      // A pipeline keeps its position as an extractor.
      const pipeline = this.pipelines.find(({ job }) => job.source === status.source);
      const reports = pipeline ?? jobsByName.get(name);
      const own = problems.filter(({ source, job }) => source && jobKey(job) === name);
      const health = pipeline && !own.length ? pipeline.health : extractorHealth(status, reports, own);
      return { ...status, name, reports, problems: own, health };
    });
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
const jobKey = ({ kind, name, source }) => (kind === "KIND_EXTRACTOR" ? `${source} ${name}` : name);
