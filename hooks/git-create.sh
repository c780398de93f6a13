#!/bin/sh
# A WorktreeCreate hook to start your own from: a git worktree on a branch of its own.
set -eu

branch=worktree-$RAMET_NAME
# Printing the path first lets ramet clean up if the hook is killed; only the last line counts.
printf '%s\n' "$RAMET_PATH"
if git show-ref --quiet --verify "refs/heads/$branch"; then
    git worktree add --quiet "$RAMET_PATH" "$branch" >&2
else
    git worktree add --quiet --no-track -b "$branch" "$RAMET_PATH" "${RAMET_BASE:-HEAD}" >&2
fi
