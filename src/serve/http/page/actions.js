// What the buttons do. Each action resolves to the news of what has happened, or to nothing.

/** A button. While its action runs, all buttons with the same `key` are off. */
function action(label, key, run, style = "") {
  const onclick = async (event) => {
    // The second click of a double click may land on another item's button.
    if (event.detail > 1 || state.busy.has(key)) return;
    state.busy.set(key, label);
    draw();
    try {
      const news = await run();
      if (news) toast(news);
    } catch (error) {
      notice(error.message, "red");
    }
    await refresh();
    state.busy.delete(key);
    draw();
  };
  const text = state.busy.get(key) === label ? `${label} …` : label;
  return el(`button.${style}`, { onclick, disabled: state.busy.has(key), "data-key": `${label} ${key}` }, text);
}

/** Resolves to the value of the chosen button, or to "" if the user cancels. Each choice is [label, value, style]. */
function ask(title, content, choices) {
  const dialog = $("confirm");
  const button = ([label, value, style = ""]) =>
    el(`button.${style}`, { onclick: (event) => event.detail > 1 || dialog.close(value), autofocus: !value }, label);
  dialog.returnValue = "";
  dialog.replaceChildren(
    el("h3", { id: "confirm-title" }, title),
    ...content,
    el("div.actions", null, [["Cancel", ""], ...choices].map(button)));
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue)));
}

function askAboutUnsaved(name, { files, commits, other, log }, choices) {
  const sentences = [
    files.length && `You have ${count(files.length, "uncommitted file")}.`,
    commits && `You have ${count(commits, "commit")}.`,
  ];
  const content = [
    el("p", null, sentences.filter(Boolean).join(" ")),
    el("pre.mono", null, [...other, ...log, ...files.slice(0, 100)].join("\n")),
    el("p.muted", null, "A removal can be restored, with its data."),
  ];
  return ask(`${name} has unsaved work`, content, [...choices, ["Remove", "remove", "danger"]]);
}

/** A worktree that stays against the user's wish is no good news. */
function reportRemoval(removed) {
  if (removed.removed) return removalInWords(removed);
  notice(removalInWords(removed), "amber");
}

async function remove(item) {
  const attempt = (discard) => api("POST", "/worktree/remove", { ...target(item), discard });
  const removed = await attempt(false).catch(async (error) => {
    if (!error.unsaved) throw error;
    return (await askAboutUnsaved(item.name, error.unsaved, [])) && attempt(true);
  });
  if (!removed) return;
  if (removed.removed && item.session) await api("DELETE", `/session/${item.key}`);
  return reportRemoval(removed);
}

/** It asks first, so that Cancel leaves the session running. */
async function end(item) {
  const path = `/session/${item.key}`;
  const params = {};
  if (item.worktree && item.session.worktree.owned) {
    const { unsaved } = await api("GET", `${path}/status`);
    if (unsavedTags(unsaved).length) {
      params.action = await askAboutUnsaved(item.name, unsaved, [["Keep", "keep", "primary"]]);
      params.discard_changes = params.action === "remove";
      if (!params.action) return;
    }
  }
  const ending = await api("DELETE", path, params);
  if (ending.outcome === "removed" && !ending.removed) return reportRemoval(ending);
  return `Ended ${item.name}. ${outcomeOf(ending)}`;
}

async function keep(item) {
  return outcomeOf(await api("DELETE", `/session/${item.key}`, { action: "keep" }));
}

async function restore(removal) {
  const show = laterSelect();
  const attempt = (as) => api("POST", "/trash/restore", { cwd: removal.project, name: removal.id, as });
  const restored = await attempt().catch((error) => {
    if (error.code !== "path_in_use") throw error;
    return attempt(removal.id.slice(-64).replaceAll("+", "/"));
  });
  show(restored.id);
  return `Restored ${restored.name}.`;
}

async function setUp(item) {
  await api("POST", "/worktree/setup", target(item));
  return `${item.name} is ready.`;
}

async function switchServices(item, verb) {
  const { worktrees } = await api("POST", `/worktree/${verb}`, target(item));
  return `${verb === "start" ? "Started" : "Stopped"} ${worktrees[0].services.join(", ")} in ${item.name}.`;
}

async function takeSnapshot(item) {
  const { label } = await api("POST", "/worktree/db/snapshot", target(item));
  return `Saved the data of ${item.name} as ${label}.`;
}

async function rollBack(item, label) {
  const { undo } = await api("POST", "/worktree/db/rollback", { ...target(item), label });
  return `Rolled ${item.name} back to ${label}.${undo ? ` What it held is now ${undo}.` : ""}`;
}

async function deleteSnapshot(item, label) {
  const warning = el("p", null, "That cannot be undone.");
  if (!(await ask(`Delete the snapshot ${label}?`, [warning], [["Delete", "delete", "danger"]]))) return;
  await api("POST", "/worktree/db/delete", { ...target(item), label });
  return `Deleted the snapshot ${label}.`;
}

