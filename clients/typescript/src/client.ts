import { type Connection, Http, segment } from "./http.js";
import { Inbox } from "./inbox.js";
import type { Accepted, BatchResults, Correction, Message, MessageStatus } from "./wire.js";
import { Worker, type WorkerOptions } from "./worker.js";

/** An id made before the first try lets the server recognise a repeat. */
const withId = (message: Message) => ({ ...message, id: message.id || crypto.randomUUID() });

/** A client of one Tidings server. */
export class Tidings {
  readonly #http: Http;

  constructor(connection: Connection) {
    this.#http = new Http(connection);
  }

  /** Resolves once the message is on the server's disk. */
  async send(message: Message): Promise<Accepted> {
    return this.#http.call("POST", "/messages", withId(message));
  }

  /** Stores all of the messages or none. The results are in the same order. */
  async sendBatch(messages: Iterable<Message>): Promise<Accepted[]> {
    const batch = { messages: Array.from(messages, withId) };
    return (await this.#http.call<BatchResults>("POST", "/batches", batch)).results;
  }

  /** A message, with the state of each of its deliveries. */
  async status(id: string): Promise<MessageStatus> {
    return this.#http.call("GET", `/messages/${segment(id)}`);
  }

  /** Changes what a message says, in every inbox that has it. `null` clears a field. */
  async correct(id: string, correction: Correction): Promise<MessageStatus> {
    return this.#http.call("PATCH", `/messages/${segment(id)}`, correction);
  }

  inbox(recipient: string): Inbox {
    return new Inbox(this.#http, recipient);
  }

  worker(queue: string, options: WorkerOptions = {}): Worker {
    return new Worker(this.#http, queue, options);
  }
}
