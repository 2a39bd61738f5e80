const told = new Set<string>();

/** Tells the page's developer of a mistake, once. The panel speaks only to the reader. */
export function warn(problem: string, cause?: unknown): void {
  if (told.has(problem)) return;
  told.add(problem);
  console.warn(`<tidings-inbox>: ${problem}`, cause ?? "");
}
