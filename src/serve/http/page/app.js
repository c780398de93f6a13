// The page: lists on the left, one item's changes and output on the right.

const token = new URLSearchParams(location.search).get("token");
/** Edits inside worktrees send no event, so a visible page also looks by itself. */
const LOOK_EVERY_MS = 4000;
const state = { items: [], removals: [], foreign: [], selected: null, tab: "changes", choices: 0, shown: null, command: [] };
/** The views whose content has been asked for and is not here yet. */
const loading = new Set();

async function api(method, path, params = {}) {
  const inBody = method === "POST";
  const request = { method, headers: { Authorization: `Bearer ${token}` }, body: inBody ? JSON.stringify(params) : undefined };
  const response = await fetch(inBody ? path : `${path}?${new URLSearchParams(params)}`, request).catch(() => {
    throw new Error("The daemon does not answer. If it was restarted, open the new URL that it printed.");
  });
  const answer = await response.json();
  if (!response.ok) throw Object.assign(new Error(`${answer.error}\n${answer.hint}`), answer);
  return answer;
}

function toast(text) {
  Object.assign($("toast"), { textContent: text, hidden: false });
  clearTimeout(toast.timer);
  toast.timer = setTimeout(() => ($("toast").hidden = true), 7000);
}

function action(label, key, run, style = "") {
  const onclick = () => run().then((done) => done && toast(done), (error) => toast(error.message)).finally(refresh);
  return el(`button.${style}`, { onclick, "data-key": `${label} ${key}` }, label);
}

/** One item for each session, with its worktree, and one for each worktree that has no session. */
function itemsOf(sessions, worktrees) {
  const inSessions = sessions.toReversed().map((session) => {
    const worktree = worktrees.find((worktree) => worktree.path === session.worktree?.path);
    return { key: session.sessionId, name: worktree?.name ?? `session ${session.sessionId.slice(0, 6)}`, since: session.startedAt, session, worktree };
  });
  const alone = worktrees.filter((worktree) => !inSessions.some((item) => item.worktree === worktree));
  return [...inSessions, ...alone.map((worktree) => ({ key: worktree.path, name: worktree.name, since: worktree.createdAt, worktree }))];
}

const isActive = ({ session }) => session?.state === "active";
const isBroken = ({ worktree }) => ["failed", "missing", "left"].includes(worktree?.state);
const needsCleanup = (item) => item.session?.cleanupNeeded || isBroken(item);
const target = ({ worktree }) => ({ cwd: worktree.project, name: worktree.name });

function unsavedTags({ files, commits, other }) {
  return [files.length && tag(count(files.length, "file"), "amber"), commits && tag(count(commits, "commit"), "amber"), ...other.map((text) => tag(text, "amber"))].filter(Boolean);
}

function facts(item) {
  const { session, worktree } = item;
  const work = worktree?.work;
  const unsaved = work ? unsavedTags(work.unsaved) : [];
  const resource = ({ name, type, port }) =>
    type === "port" && port ? el("a.tag.blue", { href: `http://${location.hostname}:${port}/`, target: "_blank", rel: "noreferrer", "data-key": `port ${port}` }, `${name} :${port}`) : tag(name === type ? name : `${name} · ${type}`);
  return el("div.facts", null,
    el("span.mono", null, worktree ? (work?.branch ?? worktree.branch ?? worktree.provider) : isActive(item) ? "in the project itself" : "ended"),
    worktree && worktree.state !== "ready" && tag(worktree.state, isBroken(item) ? "red" : "blue"),
    unsaved,
    work && !unsaved.length && worktree.state === "ready" && tag(work.merged ? "merged" : "clean", "green"),
    (work?.ahead || work?.behind) && el("span.mono", { title: `${work.ahead} ahead, ${work.behind} behind` }, `↑${work.ahead} ↓${work.behind}`),
    Number.isInteger(session?.exitCode) && tag(`exit ${session.exitCode}`, session.exitCode ? "red" : ""),
    worktree?.quarantined && tag("not set up", "amber"),
    worktree?.inUse && !session && tag("in use", "blue"),
    (worktree?.resources ?? []).map(resource));
}

function row(item) {
  const tone = isActive(item) ? "green" : needsCleanup(item) ? "amber" : "";
  const selected = item.key === state.selected;
  const open = el("button.open.name", { onclick: () => select(item.key), "data-key": item.key, "aria-current": selected }, el(`span.dot.${tone}`), item.name);
  return el(selected ? "li.selected" : "li", null, open, ago(item.since), facts(item));
}

function removalRow(removal) {
  const restore = async () => {
    const show = laterSelect();
    const attempt = (as) => api("POST", "/trash/restore", { cwd: removal.project, name: removal.id, as });
    const restored = await attempt().catch((error) => {
      if (error.code !== "path_in_use") throw error;
      return attempt(removal.id.slice(-64).replaceAll("+", "/"));
    });
    show(restored.path);
    return `Restored ${restored.name}.`;
  };
  return el("li", null, el("div", null, el("span.name", null, removal.name), " ", unsavedTags(removal.unsaved), " ", ago(removal.removedAt)), action("Restore", removal.id, restore));
}

function drawLists() {
  const section = (title, rows) => rows.length > 0 && el("section", { "aria-label": title }, el("h2", null, title), el("ul.card", null, rows));
  const [leftovers, others] = [state.items.filter(needsCleanup), state.items.filter((item) => !needsCleanup(item))];
  redraw($("lists"),
    !state.items.length && empty("No sessions or worktrees yet", "Start a session above, or run `ramet new` in a terminal."),
    section("Sessions", others.filter((item) => item.session).map(row)),
    section("Needs cleanup", leftovers.map(row)),
    section("Worktrees", others.filter((item) => !item.session).map(row)),
    section("Not made by ramet", state.foreign.map(({ path }) => el("li.mono.muted", null, path))),
    section("Recently removed", state.removals.slice(0, 20).map(removalRow)));
}

/** Resolves to "keep", "remove", or "" if the dialog is dismissed. */
function ask(name, unsaved) {
  const dialog = $("confirm");
  const choice = (label, value, style = "") => el(`button.${style}`, { onclick: () => dialog.close(value), autofocus: value === "keep" }, label);
  dialog.returnValue = "";
  dialog.replaceChildren(
    el("h3", { id: "confirm-title" }, `${name} has unsaved work`),
    el("p", null, [unsaved.files.length && `You have ${count(unsaved.files.length, "uncommitted file")}.`, unsaved.commits && `You have ${count(unsaved.commits, "commit")}.`].filter(Boolean).join(" ")),
    el("pre.mono", null, [...unsaved.other, ...unsaved.log, ...unsaved.files.slice(0, 100)].join("\n")),
    el("p.muted", null, "A removal can be restored, with its data."),
    el("div.actions", null, choice("Keep", "keep", "primary"), choice("Remove", "remove", "danger")));
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue)));
}

async function remove(item) {
  const attempt = (discard) => api("POST", "/worktree/remove", { ...target(item), discard });
  const removed = await attempt(false).catch(async (error) => {
    if (!error.unsaved) throw error;
    return (await ask(item.name, error.unsaved)) === "remove" && attempt(true);
  });
  if (removed?.removed && item.session) await api("DELETE", `/session/${item.key}`);
  return removed && (removed.removed ? `Removed ${item.name}.` : (removed.error?.message ?? `${item.name} has no remove hook, and stays.`));
}

async function end(item) {
  const path = `/session/${item.key}`;
  const ended = await api("DELETE", path);
  const choice = ended.cleanupNeeded && ended.unsaved && (await ask(item.name, ended.unsaved));
  if (choice) await api("DELETE", path, { action: choice, discard_changes: choice === "remove" });
  return `Ended ${item.name}.`;
}

function drawDetail() {
  const item = state.items.find(({ key }) => key === state.selected);
  if (!item) {
    state.shown = null;
    redraw($("detail-head"));
    return redraw($("detail-body"), empty("Nothing selected", "Pick a session or a worktree to see its changes and output."));
  }
  const { key, session, worktree } = item;
  const keep = () => api("DELETE", `/session/${key}`, { action: "keep" }).then(() => worktree && `Kept ${item.name}.`);
  const setUp = () => api("POST", "/worktree/setup", target(item)).then(() => `${item.name} is ready.`);
  const tab = (name, label) => el("button", { role: "tab", "aria-selected": state.tab === name, "data-key": name, onclick: () => select(key, name) }, label);
  redraw($("detail-head"),
    el("h3", null, item.name),
    el("div.actions", null,
      isActive(item) && action("End session", key, () => end(item)),
      session && !isActive(item) && action(worktree ? "Keep" : "Dismiss", key, keep),
      worktree?.state === "failed" && action("Retry setup", key, setUp),
      worktree && !isActive(item) && action("Remove", key, () => remove(item), "danger")),
    el("div.facts.mono", null, worktree?.path ?? session.cwd),
    el("div", { role: "tablist" }, tab("changes", "Changes"), session && tab("output", "Output"), worktree && tab("logs", "Setup and services")));
  loadTab(item);
}

async function loadTab(item) {
  const [tab, view, body] = [state.tab, `${item.key} ${state.tab}`, $("detail-body")];
  if (state.shown?.view !== view) {
    state.shown = { view };
    body.replaceChildren(el("p.empty", null, "Loading …"));
  }
  if (loading.has(view)) return;
  const load = {
    changes: async () => (item.worktree ? api("GET", "/worktree/diff", target(item)) : isActive(item) ? api("GET", `/session/${item.key}/diff`) : {}),
    output: () => api("GET", `/session/${item.key}/output`),
    logs: () => api("GET", "/worktree/logs", target(item)),
  };
  loading.add(view);
  const content = await load[tab]().catch((error) => ({ problem: error.message }));
  loading.delete(view);
  const [json, shown] = [JSON.stringify(content), state.shown];
  // Unchanged content is left alone, with its scroll position and its open files.
  if (shown?.view !== view || shown.json === json) return;
  const follows = tab !== "changes" && body.scrollTop + body.clientHeight >= body.scrollHeight - 8;
  state.shown = { view, json };
  if (content.problem) body.replaceChildren(el("p.problem", null, content.problem));
  else if (tab === "changes") body.replaceChildren(...diffView(content));
  else body.replaceChildren(content.text ? el("pre.mono", null, content.text) : empty("No output", "Nothing has been printed yet."));
  if (follows) body.scrollTop = body.scrollHeight;
}

function select(key, tab = "changes") {
  Object.assign(state, { selected: key, tab, choices: state.choices + 1 });
  drawLists();
  drawDetail();
}

/** A `select` for when an answer comes. It does nothing if something else was chosen meanwhile. */
function laterSelect() {
  const { choices } = state;
  return (key, tab) => choices === state.choices && select(key, tab);
}

/** One at a time: a request that comes meanwhile is answered by one more round. */
async function refresh() {
  refresh.wanted = true;
  if (refresh.busy) return;
  refresh.busy = true;
  while (refresh.wanted) {
    refresh.wanted = false;
    try {
      const { choices } = state;
      const [{ sessions }, { worktrees, foreign, damaged }, { removals }] = await Promise.all(["/sessions", "/worktrees", "/trash"].map((path) => api("GET", path)));
      Object.assign(state, { items: itemsOf(sessions, worktrees), foreign, removals });
      Object.assign($("problem"), { textContent: damaged.map(({ message, hint }) => `${message}\n${hint}`).join("\n"), hidden: !damaged.length });
      // Lists that were asked for before the last choice may not have it yet.
      const isGone = choices === state.choices && !state.items.some(({ key }) => key === state.selected);
      if (isGone) Object.assign(state, { selected: state.items[0]?.key, tab: "changes" });
      drawLists();
      drawDetail();
    } catch (error) {
      Object.assign($("problem"), { textContent: error.message, hidden: false });
    }
  }
  refresh.busy = false;
}

function formNote(text, isProblem = false) {
  const usual = state.command.length ? `Each session runs: ${state.command.join(" ")}` : "Sessions run no command, since the daemon was started without one.";
  Object.assign($("form-note"), { textContent: text ?? usual, className: isProblem ? "problem" : "muted" });
}

$("isolated").onchange = () => ($("slug").disabled = !$("isolated").checked);
$("new-session").onsubmit = async (event) => {
  event.preventDefault();
  $("progress").removeAttribute("value");
  [$("start").disabled, $("progress").hidden] = [true, false];
  formNote("Starting …");
  try {
    const show = laterSelect();
    const worktree = $("isolated").checked ? { slug: $("slug").value.trim() || undefined } : undefined;
    const { sessionId } = await api("POST", "/session", { cwd: $("project").value, worktree });
    show(sessionId, state.command.length ? "output" : "changes");
    $("slug").value = "";
    formNote();
  } catch (error) {
    formNote(error.message, true);
  }
  [$("start").disabled, $("progress").hidden] = [false, true];
  refresh();
};

document.documentElement.dataset.theme = localStorage.theme ?? "";
$("theme").onclick = () => {
  const isDark = (localStorage.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light")) === "dark";
  document.documentElement.dataset.theme = localStorage.theme = isDark ? "light" : "dark";
};

$("lists").onkeydown = (event) => {
  const rows = [...$("lists").querySelectorAll(".open")];
  const next = rows[rows.indexOf(event.target) + { ArrowDown: 1, ArrowUp: -1 }[event.key]];
  if (!next) return;
  event.preventDefault();
  next.focus();
  next.click();
};

const events = new EventSource(`/events?token=${encodeURIComponent(token)}`);
events.onopen = () => Object.assign($("connection"), { textContent: "Live", className: "green" });
events.onerror = () => {
  Object.assign($("connection"), { textContent: "Disconnected", className: "red" });
  refresh();
};
events.addEventListener("changed", () => document.hidden || refresh());
events.addEventListener("activity", ({ data }) => {
  const event = JSON.parse(data);
  if ($("progress").hidden) return;
  if (event.type === "progress") Object.assign($("progress"), { max: event.total, value: event.done });
  else $("progress").removeAttribute("value");
  formNote(event.label ?? event.line ?? event.message);
});
document.onvisibilitychange = () => document.hidden || refresh();
setInterval(() => document.hidden || refresh.busy || refresh(), LOOK_EVERY_MS);

const { projects, command } = await api("GET", "/projects");
state.command = command;
$("project").append(...projects.map((path) => el("option", { value: path }, path.split("/").pop())));
$("project").hidden = projects.length < 2;
$("project-name").textContent = projects.map((path) => path.split("/").pop()).join(", ");
document.title = `${$("project-name").textContent} · ramet`;
$("start").disabled = false;
formNote();
