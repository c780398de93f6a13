#!/bin/sh
# The WorktreeRemove hook for git-create.sh. ramet has checked for unsaved work, and saved it.
set -u

git worktree remove --force --force "$RAMET_PATH" 2>/dev/null || rm -rf "$RAMET_PATH"
# -d keeps a branch whose commits are not merged.
git branch --quiet -d "worktree-$RAMET_NAME" 2>/dev/null || true
