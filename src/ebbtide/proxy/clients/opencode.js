let config;

// Switched off only once a call has come through: a provider that ebbtide cannot stand in front of keeps it.
redirect(() => {
  if (config && !link.shadow) config.compaction = { ...config.compaction, auto: false, prune: false };
});

export const Ebbtide = async () => ({
  config: async (loaded) => {
    config = loaded;
    // opencode asks before it reads outside the project, and without a terminal it then gives up the task.
    const outside = config.permission?.external_directory;
    if (link.pieces && outside !== "deny" && config.permission?.["*"] !== "deny") {
      const rules = typeof outside === "string" ? { "*": outside } : outside;
      config.permission = { ...config.permission, external_directory: { ...rules, [`${link.pieces}/*`]: "allow" } };
    }
  },
  "chat.headers": async ({ agent, model }, { headers }) => {
    const window = model.limit?.input || model.limit?.context;
    if (window) headers["x-ebbtide-window"] = String(window);
    if (agent === "compaction") headers["x-ebbtide-purpose"] = "compaction";
  },
});
