// Conversation text reaches the page only as text nodes.

const byId = (id) => document.getElementById(id);
const report = JSON.parse(byId("data").textContent);
const BILL_PARTS = {
  cache_reads: "Cache reads",
  cache_writes: "Cache writes",
  uncached: "Uncached",
  summaries: "Summaries",
  rereads: "Re-reads",
  output: "Output",
};
const NARROW = matchMedia("(max-width: 760px)");
let story;
let plots = [];

function element(tag, children = [], properties = {}) {
  const node = Object.assign(document.createElement(tag), properties);
  for (const child of [children].flat()) node.append(child);
  return node;
}

const put = (id, children) => byId(id).replaceChildren(...[children].flat());
const count = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;
const cells = (values) => values.map((value) => element("td", value));
const row = (name, values, properties) => element("tr", [element("th", name, { scope: "row" }), ...cells(values)], properties);
const head = (names) => element("thead", element("tr", names.map((name) => element("th", name, { scope: "col" }))));
const priced = (run) => run.dollars ?? run.tokens_billed;
const baseline = (runs) => runs.find((run) => run.name === "no compaction");

function money(amount, { dollars }) {
  if (!dollars) return short(amount);
  const digits = dollars.total < 0.1 ? 4 : 2;
  return amount.toLocaleString("en", { style: "currency", currency: "USD", minimumFractionDigits: digits, maximumFractionDigits: digits });
}

function saving(run) {
  const percent = Math.round(run.saving * 100);
  return element("span", `${percent || 0}%`.replace("-", "−"), { className: percent > 0 ? "gain" : percent < 0 ? "loss" : "" });
}

function showOverview() {
  const figures = (calls, runs) => [
    whole(calls),
    ...[baseline(runs), runs[0]].map((run) => money(priced(run).total, run) + (run.dollars ? "" : " tokens")),
    saving(runs[0]),
  ];
  const rows = report.stories.map((each, index) =>
    row(element("a", each.name, { href: `#${index + 1}` }), figures(each.calls, each.runs)),
  );
  put("conversations", [
    head(["Conversation", "Calls", "No compaction", "With ebbtide", "Saving"]),
    element("tbody", rows),
    element("tfoot", report.totals.map((total) => row(total.name, figures(total.calls, total.runs)))),
  ]);
  put("failures", report.failures.map((failure) => element("li", `Left out: ${failure}`)));
}

function showHeadline() {
  const [ours, uncompacted] = [story.runs[0], baseline(story.runs)];
  const tile = (name, value, remark) => element("div", [element("dt", name), element("dd", value), element("dd", remark, { className: "quiet" })]);
  const fits = uncompacted.tokens.every((tokens, index) => tokens <= story.thresholds.window[index]);
  const rival = story.runs.find((run) => run.name === "classic");
  const classic = rival ? `; classic: ${saving(rival).textContent}` : "";
  put("headline", [
    tile(ours.dollars ? "Bill" : "Bill, in input tokens", money(priced(ours).total, ours), `${money(priced(uncompacted).total, ours)} with no compaction`),
    tile("Net saving", saving(ours), fits ? "after all its own costs" : `uncompacted, it would not fit${classic}`),
    tile("Largest prompt", short(ours.peak_tokens), `${short(uncompacted.peak_tokens)} with no compaction`),
    tile("Edits", whole(story.edits.length), `in ${count(story.calls, "call")}`),
  ]);
}

function showBill() {
  const { runs } = story;
  const amount = (run, part) => money(priced(run)[part], runs[0]);
  const shown = (part) => part !== "uncached" || runs.some((run) => /[1-9]/.test(amount(run, part)));
  const parts = Object.keys(BILL_PARTS).filter(shown);
  let grid = [
    [runs[0].dollars ? "Run" : "Input tokens", "Total", "Saving", ...parts.map((part) => BILL_PARTS[part])],
    ...runs.map((run) => [
      run.name,
      amount(run, "total"),
      run === baseline(runs) ? "" : saving(run),
      ...parts.map((part) => amount(run, part)),
    ]),
  ];
  if (NARROW.matches) grid = grid[0].map((_, column) => grid.map((line) => line[column]));
  const rows = grid.slice(1).map(([name, ...values], index) => row(name, values, { className: index ? "" : "current" }));
  put("bill", [head(grid[0]), element("tbody", rows)]);
  put("terms", story.terms);
}

function passages(items, nothing) {
  if (!items.length) return element("p", nothing, { className: "quiet" });
  return items.map(({ label, text }, index) =>
    element("details", [element("summary", label), element("pre", text, { tabIndex: 0 })], { open: index === 0 }),
  );
}

const chosenEdit = () => story.edits[byId("edits").selectedIndex];

function showEdit() {
  const edit = chosenEdit();
  if (!edit) return;
  const outcome = edit.outcome === "done" ? "" : ` (${edit.outcome})`;
  const change = ` The view went from ${whole(edit.before)} to ${whole(edit.after)} tokens.`;
  put("why", [element("strong", `${edit.level}${outcome}, before call ${whole(edit.call + 1)}. `), `Why: ${edit.reason}.`, change]);
  put("left", passages(edit.left, "Nothing left the view."));
  put("saw", passages(edit.saw, "Nothing took its place."));
  plots[0]?.redraw(false);
}

function chooseEdit(index) {
  byId("edits").selectedIndex = index;
  showEdit();
  byId("edits").focus({ preventScroll: true });
  byId("edits-section").scrollIntoView();
}

function showEdits() {
  const { edits } = story;
  const label = (edit) =>
    `${LEVEL_MARKS[edit.level][0]} call ${whole(edit.call + 1)} · ${edit.level} · ${short(edit.before)} → ${short(edit.after)} · ${edit.reason}`;
  const options = document.createDocumentFragment();
  for (const edit of edits) options.append(element("option", label(edit)));
  put("edits", options);
  Object.assign(byId("edits"), { size: Math.min(8, edits.length), selectedIndex: 0, hidden: !edits.length });
  byId("edit").hidden = !edits.length;
  byId("no-edits").hidden = edits.length > 0;
  const marks = Object.entries(LEVEL_MARKS).flatMap(([level, [sign, paint]]) => {
    const times = edits.filter((edit) => edit.level === level).length;
    const mark = element("span", sign);
    mark.style.color = `var(--${paint})`;
    return times ? element("span", [mark, ` ${level} ×${whole(times)}`]) : [];
  });
  put("marks", marks);
  showEdit();
}

function showCharts() {
  for (const plot of plots) plot.destroy();
  plots = [waterline(byId("waterline"), story, chosenEdit, chooseEdit), fill(byId("fill"), story)];
  const [size, limit] = [story.thresholds.window.at(-1), story.thresholds.limit.at(-1)];
  const above = `The window (${short(size)}) and its limit (${short(limit)}) lie above the chart.`;
  put("off-chart", size > waterlineTop(story) ? above : "");
}

function showStory() {
  const index = report.stories[location.hash.slice(1) - 1] ? location.hash.slice(1) - 1 : 0;
  story = report.stories[index];
  for (const each of byId("conversations").tBodies[0].rows) each.classList.toggle("current", each.sectionRowIndex === index);
  put("name", story.name);
  put("about", story.about);
  put("notes", story.notes.map((note) => element("li", note)));
  byId("notes-section").hidden = !story.notes.length;
  showHeadline();
  showBill();
  showEdits();
  showCharts();
}

put("kind", report.live ? "live" : "replay");
showOverview();
byId("overview").hidden = report.stories.length < 2 && !report.failures.length;
byId("empty").hidden = report.stories.length > 0;
if (report.stories.length) {
  byId("conversation").hidden = false;
  showStory();
  NARROW.onchange = showBill;
  byId("edits").onchange = showEdit;
  matchMedia("(prefers-color-scheme: dark)").onchange = showCharts;
  addEventListener("resize", () => plots.forEach((plot) => plot.setSize({ width: byId("fill").clientWidth, height: plot.height })));
  addEventListener("hashchange", () => {
    showStory();
    byId("name").focus();
    byId("name").scrollIntoView();
  });
}
