#!/bin/sh
# ramet's provider for a plain folder, on the public hook protocol. Usage: copy.sh create|remove
set -eu

# shellcheck source=hooks/common.sh
. "$(dirname "$0")/common.sh"

# There is no status hook: ramet compares the copy with a listing that it takes once it is ready.
case ${1-} in
create)
    [ -z "$RAMET_BASE" ] || { echo 'a plain folder has no revisions, so --base cannot be used' >&2; exit 1; }
    case $RAMET_PATH in "$RAMET_PROJECT_DIR"/*)
        echo 'a copy cannot lie inside the project; set worktree.root to a folder outside it' >&2
        exit 1
        ;;
    esac
    # The path comes before the work, so that ramet can clean up after a kill.
    printf '%s\n' "$RAMET_PATH"
    trap 'rm -rf "$RAMET_PATH"' EXIT
    mkdir -p "$RAMET_PATH"
    set -- -RPp
    # GNU cp shares file data when asked to; the one in macOS has -c for that.
    if cp --version >/dev/null 2>&1; then set -- -a --reflink=auto; elif [ "$(uname)" = Darwin ]; then set -- -cRPp; fi
    for entry in ./* ./.[!.]* ./..?*; do
        case $entry in
        ./.ramet | ./.git | ./.jj | ./.hg | ./.svn | ./.fslckout) ;;
        *) if [ -e "$entry" ] || [ -L "$entry" ]; then set -- "$@" "$entry"; fi ;;
        esac
    done
    case $* in *./*) cp "$@" "$RAMET_PATH/" ;; esac
    trap - EXIT
    ;;
remove)
    delete_worktree
    ;;
*)
    echo "usage: $0 create|remove" >&2
    exit 2
    ;;
esac
