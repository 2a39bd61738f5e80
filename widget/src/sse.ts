import type { StreamEvent } from "./wire";

const KNOWN_TYPES = ["snapshot", "item", "removed"];

/**
 * Reads server-sent events until the stream ends. `EventSource` cannot do this job: it sends no
 * headers, and hides both the status and the comments that show the stream to be alive.
 */
export async function readEvents(
  response: Response,
  onBytes: () => void,
  onEvent: (event: StreamEvent) => void,
): Promise<void> {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let [unfinished, type, data] = ["", "", ""];
  for (;;) {
    const chunk = await reader?.read();
    if (!chunk || chunk.done) return;
    onBytes();
    const lines = chunk.value.split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop() ?? "";
    for (const line of lines) {
      if (line.startsWith("event:")) type = line.slice(6).trim();
      else if (line.startsWith("data:")) data += line.slice(5);
      else if (!line.trim()) {
        if (KNOWN_TYPES.includes(type)) onEvent({ ...JSON.parse(data), type });
        type = data = "";
      }
    }
  }
}
