// The lists on the left: sessions, worktrees and removals.

const REMOVALS_AT_FIRST = 10;
const SERVICE_TONES = { up: "green", down: "red", stopped: "" };

/** One item for each session, with its worktree, and one for each worktree that has no session. */
function itemsOf(sessions, worktrees) {
  const inSessions = sessions.toReversed().map((session) => {
    // A later worktree may have the same name and path, but never the same id.
    const worktree = worktrees.find(({ id }) => id === session.worktree?.id);
    const formerName = session.worktree?.slug ?? session.ending?.name ?? session.ending?.worktree?.slug;
    const name = worktree?.name ?? formerName ?? `session ${session.sessionId.slice(0, 6)}`;
    return { key: session.sessionId, name, project: session.project, since: session.startedAt, session, worktree };
  });
  const alone = worktrees.filter((worktree) => !inSessions.some((item) => item.worktree === worktree));
  const asItem = (worktree) => ({ key: worktree.id, name: worktree.name, project: worktree.project, since: worktree.createdAt, worktree });
  return [...inSessions, ...alone.map(asItem)];
}

/** What became of a session's worktree, in words. */
function outcomeOf(ending) {
  if (ending?.outcome === "removed") return removalInWords(ending);
  if (ending?.outcome !== "kept") return "";
  return `Kept ${ending.worktree.slug}${ending.reason ? `: ${ending.reason.split("\n")[0].replace(/:$/, "")}` : ""}.`;
}

function removalInWords({ name, removed, error }) {
  if (removed) return `Removed ${name}. It can be restored.`;
  return `${name} stays: ${error?.message ?? "it has no remove hook."}`;
}

function unsavedTags({ files, commits, other }) {
  const tags = other.map((text) => tag(text, "amber"));
  if (commits) tags.unshift(tag(count(commits, "commit"), "blue"));
  if (files.length) tags.unshift(tag(count(files.length, "file"), "amber"));
  return tags;
}

const projectTag = (project) => state.projects.length > 1 && el("span.tag", { title: project }, projectName(project));

function portLink(label, port) {
  const href = `http://${location.hostname}:${port}/`;
  return el("a.tag.blue", { href, target: "_blank", rel: "noreferrer", "data-key": `port ${port}` }, `${label} :${port}`);
}

function resourceTags({ name, type, port, published = {} }) {
  if (type === "port") return port && portLink(name, port);
  if (type === "compose") return Object.entries(published).map(([label, own]) => portLink(label, own));
  // The others that run have a tag for their state.
  return !["service", "redis"].includes(type) && tag(name === type ? name : `${name} · ${type}`);
}

function worktreeFacts(item) {
  const { worktree } = item;
  const { work } = worktree;
  const unsaved = work ? unsavedTags(work.unsaved) : [];
  const isClean = work && !unsaved.length && worktree.state === "ready";
  const distance = { title: `${work?.ahead} ahead, ${work?.behind} behind` };
  return [
    el("span.mono", null, work?.branch ?? worktree.branch ?? worktree.provider),
    worktree.state !== "ready" && tag(worktree.state, isBroken(item) ? "red" : "blue"),
    ...unsaved,
    isClean && tag(work.merged ? "merged" : "clean", "green"),
    (work?.ahead || work?.behind) && el("span.mono", distance, `↑${work.ahead} ↓${work.behind}`),
    worktree.quarantined && tag("not set up", "amber"),
    worktree.inUse && !item.session && tag("in use", "blue"),
    ...worktree.services.map(({ name, state }) => tag(`${name} ${state}`, SERVICE_TONES[state])),
    ...worktree.resources.flatMap(resourceTags),
  ];
}

function facts(item) {
  const { session, worktree } = item;
  const place = el("span.mono", null, isActive(item) ? "in the project itself" : "ended");
  const outcome = outcomeOf(session?.ending);
  return el("div.facts", null,
    projectTag(item.project),
    worktree ? worktreeFacts(item) : place,
    Number.isInteger(session?.exitCode) && tag(`exit ${session.exitCode}`, session.exitCode ? "red" : ""),
    outcome && el("span", null, outcome));
}

function row(item) {
  const tone = isActive(item) ? "green" : needsCleanup(item) ? "amber" : "";
  const selected = item.key === state.selected;
  const onclick = () => {
    select(item.key);
    revealDetail();
  };
  const open = el("button.open.name", { onclick, "data-key": item.key, "aria-current": selected }, el(`span.dot.${tone}`), item.name);
  return el(selected ? "li.selected" : "li", null, open, ago(item.since), facts(item));
}

function removalRow(removal) {
  const name = el("span.name", null, removal.name);
  const about = el("div", null, name, " ", projectTag(removal.project), unsavedTags(removal.unsaved), " ", ago(removal.removedAt));
  return el("li", null, about, action("Restore", removal.id, () => restore(removal)));
}

function removalRows() {
  const shown = state.showsAllRemovals ? state.removals : state.removals.slice(0, REMOVALS_AT_FIRST);
  const rows = shown.map(removalRow);
  const onclick = () => {
    state.showsAllRemovals = true;
    drawLists();
  };
  if (shown.length < state.removals.length) {
    rows.push(el("li", null, el("button.quiet", { onclick }, `Show all ${state.removals.length}`)));
  }
  return rows;
}

function drawLists() {
  const section = (title, rows) => rows.length > 0 && el("section", { "aria-label": title }, el("h2", null, title), el("ul.card", null, rows));
  const others = state.items.filter((item) => !needsCleanup(item));
  redraw($("lists"),
    !state.items.length && empty("No sessions or worktrees yet", "Start a session above, or run `ramet new` in a terminal."),
    section("Sessions", others.filter((item) => item.session).map(row)),
    section("Needs cleanup", state.items.filter(needsCleanup).map(row)),
    section("Worktrees", others.filter((item) => !item.session).map(row)),
    section("Not made by ramet", state.foreign.map(({ path }) => el("li.mono.muted", null, path))),
    section("Recently removed", removalRows()));
}

