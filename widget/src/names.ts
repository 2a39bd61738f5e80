import { warn } from "./warn";

/** Names between commas, or a list of names or an object from name to label, also as JSON. */
export type Names = string | string[] | Record<string, string> | null;

/** From each name to its label, which is empty if none was given. */
export function readNames(given: Names | undefined): Map<string, string> {
  let names = given ?? [];
  if (typeof names === "string") {
    try {
      names = /^\s*[[{]/.test(names) ? JSON.parse(names) : names.split(",");
    } catch (error) {
      warn("`categories` and `destinations` take names between commas, or JSON", error);
      names = [];
    }
  }
  const pairs = Array.isArray(names) ? names.map((name) => [name]) : Object.entries(names);
  const labels = new Map(pairs.map(([name, label]) => [`${name}`.trim(), `${label ?? ""}`]));
  labels.delete("");
  return labels;
}
