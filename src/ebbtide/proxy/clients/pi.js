export default function (pi) {
  // Pi evaluates this file again on a reload or a new session, and the redirect must be installed only once.
  const first = !globalThis.ebbtide;
  const state = (globalThis.ebbtide ??= {});
  if (first) {
    redirect((headers) => {
      state.bypassed = false;
      if (state.window) headers.set("x-ebbtide-window", state.window);
      if (state.compacting) headers.set("x-ebbtide-purpose", "compaction");
    });
  }
  pi.on("before_provider_request", (_, context) => {
    state.bypassed = true;
    state.compacting = false;
    state.window = context.model?.contextWindow;
  });
  // A provider that ebbtide cannot stand in front of keeps Pi's own compaction.
  pi.on("session_before_compact", (event, context) => {
    if (event.reason === "threshold" && !state.bypassed && !link.shadow) return { cancel: true };
    state.compacting = true;
    state.window = context.model?.contextWindow;
  });
}
