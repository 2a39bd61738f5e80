import { TidingsInbox } from "./element";

// A page may load the script twice.
if (!customElements.get("tidings-inbox")) customElements.define("tidings-inbox", TidingsInbox);
