// A patch as a list of files. Lines become nodes only as they are asked for, so size never freezes the page.

const LINES_AT_ONCE = 600;
const FILES_SHOWN = 300;
const LONGEST_LINE = 2000;

function parsePatch(patch) {
  const files = [];
  let file, before, after;
  for (const text of patch.split("\n")) {
    const hunk = /^@@ -(\d+)\S* \+(\d+)/.exec(text);
    if (text.startsWith("diff --git ")) {
      files.push((file = { name: text.replace(/^.*? "?b\//, ""), lines: [], added: 0, removed: 0 }));
    } else if (hunk && file) {
      [before, after] = [Number(hunk[1]), Number(hunk[2])];
      file.lines.push({ text, tone: "blue" });
    } else if (!file?.lines.length) {
      const header = /^(new file|deleted file|rename from .*|new mode \d+|GIT binary|Binary)/.exec(text);
      if (header && file) file.note = /binary/i.test(header[1]) ? "binary" : header[1];
    } else if (text[0] === "+") {
      file.added++;
      file.lines.push({ text, tone: "green", after: after++ });
    } else if (text[0] === "-") {
      file.removed++;
      file.lines.push({ text, tone: "red", before: before++ });
    } else if (text[0] === " ") {
      file.lines.push({ text, tone: "", before: before++, after: after++ });
    }
  }
  return files;
}

const counts = (added, removed) => [el("span.count.green", null, `+${added.toLocaleString("en")}`), el("span.count.red", null, `−${removed.toLocaleString("en")}`)];

function fileView(file, open) {
  const [body, more] = [el("div.mono"), el("button", { hidden: true }, "Show more")];
  const row = ({ text, tone, before, after }) =>
    el(`div.line.${tone}`, null, el("i", null, `${before ?? ""}`), el("i", null, `${after ?? ""}`), text.length > LONGEST_LINE ? `${text.slice(0, LONGEST_LINE)} …` : text);
  more.onclick = () => {
    body.append(...file.lines.slice(body.childElementCount, body.childElementCount + LINES_AT_ONCE).map(row));
    more.hidden = body.childElementCount === file.lines.length;
  };
  const title = el("summary.mono", null, file.name, counts(file.added, file.removed), file.note && el("span.count.muted", null, file.note));
  return el("details", { open, ontoggle: () => body.childElementCount || more.onclick() }, title, body, more);
}

function diffView(diff) {
  if (!diff.patch) return [empty("No changes", "Edits show up here as they are made.")];
  const files = parsePatch(diff.patch).slice(0, FILES_SHOWN);
  const cut = (diff.truncated || files.length < diff.files) && " · Too large to show in full; `ramet diff` gives all of it.";
  let lines = 0;
  const views = files.map((file) => fileView(file, (lines += Math.min(file.lines.length, LINES_AT_ONCE)) <= 2 * LINES_AT_ONCE));
  return [el("p.summary", null, count(diff.files, "file"), counts(diff.insertions, diff.deletions), cut), ...views];
}

