// The right side: one item's buttons, and a tab with its changes, output, audit or data.

const WITH_DATA = ["postgres", "mysql", "sqlite", "redis", "compose"];

/** Each tab says when it is offered, fetches its content, and draws that into the body. */
const TABS = {
  changes: {
    label: "Changes",
    isFor: () => true,
    load: (item) => fetchFiles(item),
    draw(item, { files }, shown) {
      shown.changes ??= new ChangesView((file) => fetchFiles(item, { file }));
      if (!shown.changes.node.isConnected) $("detail-body").replaceChildren(shown.changes.node);
      shown.changes.update(files);
    },
  },
  output: {
    label: "Output",
    isFor: ({ session }) => session,
    load: ({ key }) => api("GET", `/session/${key}/output`),
    draw: (_, { text }) => drawText(text),
  },
  logs: {
    label: "Setup and services",
    isFor: ({ worktree }) => worktree,
    load: (item) => api("GET", "/worktree/logs", target(item)),
    draw: (_, { text }) => drawText(text),
  },
  audit: {
    label: "Audit",
    isFor: ({ worktree }) => worktree?.state === "ready",
    load: (item) => api("GET", "/audit", target(item)),
    draw: (_, { worktrees }) => redraw($("detail-body"), auditView(worktrees[0])),
  },
  data: {
    label: "Snapshots",
    isFor: ({ worktree }) => worktree?.resources.some(({ type }) => WITH_DATA.includes(type)),
    // Asking each server for its sizes is too slow to repeat every few seconds.
    isCostly: true,
    load: (item) => api("GET", "/worktree/db", target(item)),
    draw: (item, { databases }) => redraw($("detail-body"), dataView(item, databases)),
  },
};

/** The item and the tab in the body, with the content that was last fetched for them. */
let shown = null;

async function fetchFiles(item, params = {}) {
  if (item.worktree) return api("GET", "/worktree/diff/files", { ...target(item), ...params });
  return isActive(item) ? api("GET", `/session/${item.key}/diff/files`, params) : { files: [] };
}

function drawText(text) {
  const body = $("detail-body");
  const follows = body.scrollTop + body.clientHeight >= body.scrollHeight - 8;
  redraw(body, text ? el("pre.mono", null, text) : empty("No output", "Nothing has been printed yet."));
  if (follows) body.scrollTop = body.scrollHeight;
}

function placeOf(leak) {
  if (leak.file) return leak.line ? `${leak.file}:${leak.line} ${leak.variable ?? ""}` : leak.file;
  return leak.program ? `${leak.program} (process ${leak.pid})` : leak.variable;
}

function auditView({ findings, shared, unproven, exported }) {
  const entry = (leak, tone, advice) => {
    const owner = leak.sibling ? `the worktree ${leak.sibling}` : "the main checkout";
    return el("li", null, el("span.mono", null, placeOf(leak)), tag(`${leak.target} of ${owner}`, tone), el("p.facts", null, advice));
  };
  const remark = (text) => el("p.summary", null, text);
  return el("div", null,
    remark(findings.length ? "This worktree is not isolated." : "Nothing is shared by accident."),
    exported.length && remark(`Start its programs with ramet exec: no file can give them ${exported.join(", ")}.`),
    unproven.map(({ program, port }) => remark(`Not proven: the server on port ${port} does not show which database ${program} uses.`)),
    el("ul", null, findings.map((leak) => entry(leak, "red", leak.fix)), shared.map((leak) => entry(leak, "", "Shared on purpose."))));
}

function dataView(item, databases) {
  const size = (bytes) => (bytes === null ? "not reachable" : `${(bytes / 2 ** 20).toFixed(1)} MiB`);
  const all = databases.flatMap(({ snapshots }) => snapshots);
  const snapshots = [...new Map(all.map((snapshot) => [snapshot.label, snapshot])).values()];
  const snapshotRow = ({ label, takenAt }) => {
    const buttons = el("div.actions", null,
      action(`Roll back to ${label}`, item.key, () => rollBack(item, label)),
      action(`Delete ${label}`, item.key, () => deleteSnapshot(item, label), "danger"));
    return el("li", null, el("div", null, el("span.name", null, label), " ", ago(takenAt)), buttons);
  };
  const tags = databases.map(({ resource, type, bytes }) => tag(`${resource} · ${type} · ${size(bytes)}`));
  return el("ul", null,
    el("li", null, el("div", null, tags), action("Take snapshot", item.key, () => takeSnapshot(item))),
    snapshots.toReversed().map(snapshotRow));
}

function buttonsOf(item) {
  const { key, session, worktree } = item;
  const states = worktree?.state === "ready" ? worktree.services.map(({ state }) => state) : [];
  return [
    states.some((state) => state !== "up") && action("Start", key, () => switchServices(item, "start")),
    states.some((state) => state !== "stopped") && action("Stop", key, () => switchServices(item, "stop")),
    isActive(item) && action("End session", key, () => end(item)),
    session && !isActive(item) && action(worktree ? "Keep" : "Dismiss", key, () => keep(item)),
    worktree?.state === "failed" && action("Retry setup", key, () => setUp(item)),
    worktree && !isActive(item) && action("Remove", key, () => remove(item), "danger"),
  ];
}

const selectedItem = () => state.items.find(({ key }) => key === state.selected);

function drawDetail() {
  const item = selectedItem();
  if (!item) {
    shown = null;
    redraw($("detail-head"));
    return redraw($("detail-body"), empty("Nothing selected", "Pick a session or a worktree to see its changes and output."));
  }
  if (!TABS[state.tab].isFor(item)) state.tab = "changes";
  const tab = ([name, { label }]) =>
    el("button", { role: "tab", "aria-selected": state.tab === name, "data-key": `${name} ${item.key}`, onclick: () => select(item.key, name) }, label);
  redraw($("detail-head"),
    el("h3", null, item.name),
    el("div.actions", null, buttonsOf(item)),
    el("div.facts.mono", null, item.worktree?.path ?? item.session.cwd),
    el("div", { role: "tablist" }, Object.entries(TABS).filter(([, { isFor }]) => isFor(item)).map(tab)));

  const view = `${item.key} ${state.tab}`;
  if (shown?.view !== view) {
    shown = { view, tab: TABS[state.tab] };
    $("detail-body").replaceChildren(el("p.empty", null, "Loading …"));
    loadTab();
  } else if (shown.problem) {
    redraw($("detail-body"), el("p.problem", null, shown.problem));
  } else if (shown.content) {
    shown.tab.draw(item, shown.content, shown);
  }
}

/** Fetches the content of the open tab. Only the answer to the latest question is shown. */
async function loadTab({ hasChanged = true } = {}) {
  const own = shown;
  if (!own || (!hasChanged && (own.tab.isCostly || own.isLoading))) return;
  const question = {};
  Object.assign(own, { question, isLoading: true });
  const answer = await own.tab.load(selectedItem()).then(
    (content) => ({ content, problem: null }),
    (error) => ({ problem: error.message }));
  if (own.question !== question) return;
  Object.assign(own, answer, { isLoading: false });
  drawDetail();
}

/** On a narrow screen the details lie below the lists. */
function revealDetail() {
  if (getComputedStyle($("detail")).position === "static") $("detail").scrollIntoView();
}

