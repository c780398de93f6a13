// Talking to the daemon, and what the page knows of it.

const token = new URLSearchParams(location.search).get("token");

const state = {
  /** What the lists show: a session with its worktree, or a worktree alone. */
  items: [],
  removals: [],
  showsAllRemovals: false,
  foreign: [],
  projects: [],
  /** What each new session runs. */
  command: [],
  /** The key of the item whose details are shown. */
  selected: null,
  tab: "changes",
  /** How often the user has selected something. */
  choices: 0,
  /** The label of the action that is under way, by its item's key. */
  busy: new Map(),
};

const GONE = "The daemon does not answer. If it was restarted, open the new URL that it printed.";
const RESTARTED = "The daemon was restarted. Open the new URL that it printed.";

async function api(method, path, params = {}) {
  const headers = { Authorization: `Bearer ${token}` };
  const hasBody = method === "POST";
  const url = hasBody ? path : `${path}?${new URLSearchParams(params)}`;
  const body = hasBody ? JSON.stringify(params) : undefined;
  const response = await fetch(url, { method, headers, body }).catch(() => {
    throw new Error(GONE);
  });
  if (response.status === 401) throw new Error(RESTARTED);
  const answer = await response.json();
  if (!response.ok) throw Object.assign(new Error(`${answer.error}\n${answer.hint}`), answer);
  return answer;
}

/** The parameters that name an item's worktree. */
const target = ({ worktree }) => ({ cwd: worktree.project, name: worktree.name });

const isActive = ({ session }) => session?.state === "active";
const isBroken = ({ worktree }) => ["failed", "missing", "left"].includes(worktree?.state);
const needsCleanup = (item) => item.session?.cleanupNeeded || isBroken(item);

/** A project by as little of its path as tells it from the others. */
function projectName(path) {
  const folder = (project) => project.split("/").pop();
  const isUnique = state.projects.filter((other) => folder(other) === folder(path)).length < 2;
  return isUnique ? folder(path) : path;
}

/** Shows a message until the user dismisses it. */
function notice(text, tone = "") {
  const dismiss = el("button.quiet", { onclick: () => box.remove() }, "Dismiss");
  const box = el(`div.notice.${tone}`, { role: "status" }, el("span", null, text), dismiss);
  $("notices").append(box);
  return box;
}

/** The same for good news, which goes by itself, or when there is newer. */
function toast(text) {
  $("notices").querySelector(".green")?.remove();
  const box = notice(text, "green");
  setTimeout(() => box.remove(), 7000);
}

