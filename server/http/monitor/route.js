// What is on screen is in the address, as #/SECTION/NAME?PARAMETERS, so every view can be linked.

export function currentRoute() {
  const [path, query] = location.hash.slice(2).split("?");
  // A name may hold slashes itself, as /BIC/ORDERS does.
  const [section, ...name] = path.split("/");
  return { section, name: name.join("/"), parameters: new URLSearchParams(query) };
}

let usualSystem = "default";

/** Chooses, of the source systems that the token may see, the one for an address that names none. */
export function setSystemNames(names) {
  usualSystem = names.includes("default") ? "default" : names[0] ?? "default";
}

export const shownSystem = () => currentRoute().parameters.get("system") ?? usualSystem;

function address(path, parameters, changes) {
  for (const [key, value] of Object.entries(changes)) {
    parameters.delete(key);
    for (const each of [value ?? []].flat()) parameters.append(key, each);
  }
  return `#/${path.filter(Boolean).join("/")}?${parameters}`.replace(/\?$/, "");
}

/** Another page of the same source system. An array repeats its parameter. */
export function to(section, name, parameters = {}) {
  const system = currentRoute().parameters.get("system");
  return address([section, name], new URLSearchParams(), { system, ...parameters });
}

/** This page with some parameters changed. Null removes one. */
export function here(changes) {
  const { section, name, parameters } = currentRoute();
  return address([section, name], parameters, changes);
}
