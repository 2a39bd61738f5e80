export { Tidings } from "./client.js";
export { type Connection, ProblemError, TidingsError, UnreachableError } from "./http.js";
export type { Inbox, ItemFilter } from "./inbox.js";
export { signToken } from "./token.js";
export type * from "./wire.js";
export { type Handler, Reject, type Worker, type WorkerOptions } from "./worker.js";
