// The traffic lights, each as { light, label }. The server decides what is a problem; the other lights
// only describe a state.

const green = (label) => ({ light: "green", label });
const yellow = (label) => ({ light: "yellow", label });
const red = (label) => ({ light: "red", label });
const grey = (label) => ({ light: "grey", label });

export const problemHealth = ({ critical, label }) => (critical ? red : yellow)(label);

/** The server lists the worst problem first. */
const worst = (problems) => problems.length > 0 && problemHealth(problems[0]);

const stopped = (job) => job?.report.state === "STATE_STOPPED" && grey("Stopped");

function subscriptionState(status) {
  if (status.temporary) return grey("Temporary");
  if (status.openRequest) return yellow("Request open");
  if (status.awaitedSources?.length) return yellow("Awaits snapshot");
  if (!status.initialized) return yellow("Needs init");
  if (status.changedSources?.length) return yellow("Change waiting");
  if (status.awaitsCollectionOf) return yellow("Awaits collection");
  return green(status.pending?.luws ? "Delta waiting" : "Up to date");
}

/** `job` is the status of its loader or pipeline, if that has reported. */
export const subscriptionHealth = (status, job, problems) =>
  worst(problems) || stopped(job) || subscriptionState(status);

export const extractorHealth = (status, job, problems) =>
  worst(problems) || stopped(job) || (status.successTime ? green("Succeeded") : yellow("Never run"));

export const pipelineHealth = (job, problems) =>
  worst(problems) || stopped(job) || green(job.report.state === "STATE_RUNNING" ? "Running" : "Ended");

export function requestHealth({ state }) {
  return {
    REQUEST_STATE_PREPARING: yellow("Preparing"),
    REQUEST_STATE_OPEN: yellow("Open"),
    REQUEST_STATE_CONFIRMED: green("Confirmed"),
    REQUEST_STATE_FAILED: red("Failed"),
    REQUEST_STATE_CANCELLED: grey("Cancelled"),
  }[state];
}

/** `good` is the label for when there are no problems. */
export const healthOf = (problems, good) => worst(problems) || green(good);

/** Orders red before yellow before the others. */
export const severity = ({ light }) => ["yellow", "red"].indexOf(light);
