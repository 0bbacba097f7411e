// Sends the client's model calls to the proxy, which is told where each was going. `link` is defined above.
// The client keeps its own base URLs, from which it works out what each provider supports.

const modelCall = new RegExp(link.calls);

function redirect(onCall) {
  const direct = globalThis.fetch;
  const redirected = (input, init) => {
    const request = input instanceof Request ? input : undefined;
    const url = URL.parse(request?.url ?? input);
    const headers = new Headers(init?.headers ?? request?.headers);
    const method = init?.method ?? request?.method;
    const signed = headers.get("authorization")?.startsWith("AWS4-");
    const isOwn = url?.pathname.startsWith("/session/") || url?.origin === link.proxy;
    if (!url || method?.toUpperCase() !== "POST" || !modelCall.test(url.pathname) || signed || isOwn) {
      return direct(input, init);
    }
    headers.set("x-ebbtide-token", link.token);
    headers.set("x-ebbtide-upstream", link.upstream ? new URL(link.upstream).origin : url.origin);
    onCall(headers);
    const target = link.proxy + url.pathname + url.search;
    return direct(request ? new Request(target, request) : target, { ...init, headers });
  };
  globalThis.fetch = Object.assign(redirected, direct);

  // A model call over a WebSocket carries only new messages. Clients fall back to HTTP when it cannot be opened.
  globalThis.WebSocket = class extends globalThis.WebSocket {
    constructor(url, ...rest) {
      if (modelCall.test(new URL(url).pathname)) throw new Error("ebbtide needs whole histories, over HTTP");
      super(url, ...rest);
    }
  };
}
