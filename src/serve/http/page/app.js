// The page: it keeps itself up to date, and starts sessions.

const ASK_FOR_NEWS_MS = 400;
/** Edits inside worktrees are no news to the daemon, so a visible page also looks by itself. */
const LOOK_EVERY_MS = 4000;

function draw() {
  drawLists();
  drawDetail();
}

function select(key, tab = "changes") {
  Object.assign(state, { selected: key, tab, choices: state.choices + 1 });
  draw();
}

/** A `select` for when an answer comes. It does nothing if something else was chosen meanwhile. */
function laterSelect() {
  const { choices } = state;
  return (key, tab) => choices === state.choices && select(key, tab);
}

function showProblem(text) {
  Object.assign($("problem"), { textContent: text, hidden: !text });
}

async function fetchLists(hasChanged) {
  const answers = await Promise.all(["/sessions", "/worktrees", "/trash"].map((path) => api("GET", path)));
  const [{ sessions }, { worktrees, foreign, damaged }, { removals }] = answers;
  Object.assign(state, { items: itemsOf(sessions, worktrees), foreign, removals });
  showProblem(damaged.map(({ message, hint }) => `${message}\n${hint}`).join("\n"));
  // Only at first. Later, another item's buttons must never take the place of those just used.
  state.selected ??= state.items[0]?.key;
  const wasShown = shown;
  draw();
  if (shown === wasShown) loadTab({ hasChanged });
}

/** The last round that was asked for, and the one that has not begun yet. */
let lastRound = Promise.resolve();
let nextRound = null;

/** One round at a time. It resolves after one that began later than the call. */
function refresh(hasChanged = true) {
  if (nextRound) {
    nextRound.hasChanged ||= hasChanged;
    return lastRound;
  }
  const round = (nextRound = { hasChanged });
  lastRound = lastRound.then(() => {
    nextRound = null;
    return fetchLists(round.hasChanged).catch((error) => showProblem(error.message));
  });
  return lastRound;
}

function formNote(text, isProblem = false) {
  const usual = state.command.length
    ? `Each session runs: ${state.command.join(" ")}`
    : "Sessions run no command, since the daemon was started without one.";
  Object.assign($("form-note"), { textContent: text ?? usual, className: isProblem ? "problem" : "muted" });
}

/** The daemon puts a session into the worktree of that name if there is one, so the user must want that. */
async function mayUseName(project, name) {
  const { worktrees } = await api("GET", "/worktrees", { cwd: project, quick: true });
  if (!worktrees.some((worktree) => worktree.name === name)) return true;
  const explanation = el("p", null, "The session would work in its files, with whatever else is at work there.");
  return ask(`There is a worktree ${name} already`, [explanation], [["Work in it", "join", "primary"]]);
}

async function startSession() {
  const cwd = $("project").value;
  const worktree = $("isolated").checked ? { slug: $("slug").value.trim() || undefined } : undefined;
  if (worktree?.slug && !(await mayUseName(cwd, worktree.slug))) return;
  const show = laterSelect();
  const { sessionId } = await api("POST", "/session", { cwd, worktree });
  show(sessionId, state.command.length ? "output" : "changes");
  $("slug").value = "";
}

function setStarting(isStarting) {
  $("start").disabled = isStarting;
  $("progress").hidden = !isStarting;
  $("progress").removeAttribute("value");
}

function showActivity(event) {
  if ($("progress").hidden) return;
  if (event.type === "progress") Object.assign($("progress"), { max: event.total, value: event.done });
  else $("progress").removeAttribute("value");
  formNote(event.label ?? event.line ?? event.message);
}

/** The news that the page has dealt with. A warning is shown once in a tab, even after a reload. */
const seen = { changes: null, activity: null, lookedAt: 0 };
const warningsKey = `warnings ${token}`;

async function askForNews() {
  const { changes, activity, warnings } = await api("GET", "/news");
  Object.assign($("connection"), { textContent: "Live", className: "green" });
  for (const { number, message } of warnings) {
    if (number <= Number(sessionStorage[warningsKey] ?? 0)) continue;
    sessionStorage[warningsKey] = number;
    notice(message, "amber");
  }
  if (activity && JSON.stringify(activity) !== seen.activity) showActivity(activity);
  seen.activity = JSON.stringify(activity);

  const hasChanged = changes !== seen.changes;
  if (hasChanged || Date.now() - seen.lookedAt > LOOK_EVERY_MS) {
    Object.assign(seen, { changes, lookedAt: Date.now() });
    refresh(hasChanged);
  }
}

async function followNews() {
  if (!document.hidden) {
    await askForNews().catch((error) => {
      Object.assign($("connection"), { textContent: "Disconnected", className: "red" });
      showProblem(error.message);
      seen.changes = null;
    });
  }
  setTimeout(followNews, ASK_FOR_NEWS_MS);
}

$("isolated").onchange = () => ($("slug").disabled = !$("isolated").checked);
$("new-session").onsubmit = async (event) => {
  event.preventDefault();
  setStarting(true);
  formNote("Starting …");
  await startSession().then(() => formNote(), (error) => formNote(error.message, true));
  setStarting(false);
  refresh();
};

document.documentElement.dataset.theme = localStorage.theme ?? "";
$("theme").onclick = () => {
  const preferred = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  localStorage.theme = (localStorage.theme ?? preferred) === "dark" ? "light" : "dark";
  document.documentElement.dataset.theme = localStorage.theme;
};

$("lists").onkeydown = (event) => {
  const rows = [...$("lists").querySelectorAll(".open")];
  const next = rows[rows.indexOf(event.target) + { ArrowDown: 1, ArrowUp: -1 }[event.key]];
  if (!next) return;
  event.preventDefault();
  next.focus();
  select(next.dataset.key);
};

Object.assign(state, await api("GET", "/projects"));
$("project").append(...state.projects.map((path) => el("option", { value: path }, projectName(path))));
$("project").hidden = state.projects.length < 2;
$("project-name").textContent = state.projects.map(projectName).join(", ");
document.title = `${$("project-name").textContent} · ramet`;
$("start").disabled = false;
formNote();
followNews();
