// What an empty view shows: a request that would fill it.

import { h } from "./dom.js";
import { empty, note } from "./widgets.js";

export function firstCall(title) {
  const command = [
    `curl ${location.origin}/v1/chat/completions`,
    `-H "Authorization: Bearer $TENANT_KEY" -H "X-Conversation-Id: first"`,
    `-d '{"model": "echo", "messages": [{"role": "user", "content": "Hello"}]}'`,
  ].join(" \\\n  ");
  return empty(title,
    note("Send a request like this one, with any model that the gateway serves."),
    h("pre", command));
}
