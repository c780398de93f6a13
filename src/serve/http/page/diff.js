// A worktree's changes, file by file. A file's lines are fetched when it is opened, and become nodes only as
// they are asked for, so size never freezes the page.

const LINES_AT_ONCE = 600;
const FILES_AT_ONCE = 300;
const LONGEST_LINE = 2000;
/** So many of the first files are open from the start, if they are small. */
const FILES_OPEN = 8;

function parseHunks(hunks) {
  const lines = [];
  let before;
  let after;
  for (const text of hunks.split("\n")) {
    const header = /^@@ -(\d+)\S* \+(\d+)/.exec(text);
    if (header) {
      before = Number(header[1]);
      after = Number(header[2]);
      lines.push({ text, tone: "blue" });
    } else if (text[0] === "+") {
      lines.push({ text, tone: "green", after: after++ });
    } else if (text[0] === "-") {
      lines.push({ text, tone: "red", before: before++ });
    } else if (text[0] === " ") {
      lines.push({ text, tone: "", before: before++, after: after++ });
    } else if (text[0] === "\\") {
      lines.push({ text, tone: "muted" });
    }
  }
  return lines;
}

function lineView({ text, tone, before, after }) {
  const visible = text.replaceAll("\r", "␍");
  const shown = visible.length > LONGEST_LINE ? `${visible.slice(0, LONGEST_LINE)} …` : visible;
  return el(`div.line.${tone}`, null, el("i", null, `${before ?? ""}`), el("i", null, `${after ?? ""}`), shown);
}

function counts({ insertions, deletions }) {
  return [
    el("span.count.green", null, `+${insertions.toLocaleString("en")}`),
    el("span.count.red", null, `−${deletions.toLocaleString("en")}`),
  ];
}

function remarksOn(file) {
  const change = { added: "new file", deleted: "deleted", renamed: `renamed from ${file.formerPath}`, mode: "new mode" };
  return [change[file.change], file.binary && "binary"].filter(Boolean).join(", ");
}

/** One file. It lasts while the file is among the changes, and so stays open or folded. */
class FileView {
  /** `fetchFiles` asks the daemon for the changes, with the hunks of a given path. */
  constructor(open, fetchFiles) {
    this.fetchFiles = fetchFiles;
    this.title = el("summary.mono");
    this.body = el("div.mono");
    this.more = el("button", { hidden: true, onclick: () => this.show(this.shown + LINES_AT_ONCE) }, "Show more");
    this.node = el("details", { open, ontoggle: () => this.load() }, this.title, this.body, this.more);
    this.shown = LINES_AT_ONCE;
  }

  update(file) {
    if (this.file?.digest === file.digest) return;
    this.file = file;
    this.title.replaceChildren(file.path, ...counts(file), el("span.count.muted", null, remarksOn(file)));
    this.load();
  }

  async load() {
    const { path, digest, insertions, deletions } = this.file;
    if (!this.node.open || this.loaded === digest) return;
    this.loaded = digest;
    try {
      const { hunks, truncated } = insertions + deletions ? await this.fetchFiles(path) : { hunks: "" };
      if (this.loaded !== digest) return;
      this.lines = parseHunks(hunks);
      if (truncated) this.lines.push({ text: "Too large to show in full; `ramet diff` gives all of it.", tone: "muted" });
      this.show(this.shown);
    } catch (error) {
      this.loaded = null;
      this.body.replaceChildren(el("p.problem", null, error.message));
    }
  }

  show(count) {
    this.shown = count;
    this.body.replaceChildren(...this.lines.slice(0, count).map(lineView));
    this.more.hidden = count >= this.lines.length;
  }
}

class ChangesView {
  constructor(fetchFiles) {
    this.fetchFiles = fetchFiles;
    /** By kind of change and path: a file that became a link is listed twice. */
    this.views = new Map();
    this.shown = FILES_AT_ONCE;
    this.summary = el("div");
    this.list = el("div");
    this.more = el("button.more", { hidden: true, onclick: () => this.showMore() }, "Show more files");
    this.node = el("div", null, this.summary, this.list, this.more);
  }

  showMore() {
    this.shown += FILES_AT_ONCE;
    this.update(this.files);
  }

  /** Only the nodes of files that have come or gone are touched, which keeps the scroll position. */
  update(files) {
    this.files = files;
    const sum = (key) => files.reduce((total, file) => total + file[key], 0);
    const totals = counts({ insertions: sum("insertions"), deletions: sum("deletions") });
    const summary = el("p.summary", null, count(files.length, "file"), totals);
    redraw(this.summary, files.length ? summary : empty("No changes", "Edits show up here as they are made."));

    const wanted = new Map(files.slice(0, this.shown).map((file) => [`${file.change} ${file.path}`, file]));
    for (const [key, view] of this.views) {
      if (wanted.has(key)) continue;
      view.node.remove();
      this.views.delete(key);
    }
    let position = 0;
    let next = this.list.firstChild;
    for (const [key, file] of wanted) {
      const open = position++ < FILES_OPEN && file.insertions + file.deletions <= LINES_AT_ONCE;
      if (!this.views.has(key)) this.views.set(key, new FileView(open, this.fetchFiles));
      const view = this.views.get(key);
      view.update(file);
      if (view.node === next) next = next.nextSibling;
      else this.list.insertBefore(view.node, next);
    }
    this.more.hidden = files.length <= this.shown;
  }
}

