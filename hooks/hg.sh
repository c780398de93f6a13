#!/bin/sh
# ramet's provider for Mercurial, on the public hook protocol. Usage: hg.sh create|status|diff|remove
set -eu
command -v hg >/dev/null || { echo 'the program hg was not found; install Mercurial' >&2; exit 127; }

# shellcheck source=hooks/common.sh
. "$(dirname "$0")/common.sh"

export HGPLAIN=1
# The checkout's revision. Starting Mercurial takes longer than most of what it does, and the
# first format of its state file simply begins with the id.
parent() {
    if [ -s .hg/dirstate ] && ! grep -qs dirstate-v2 .hg/requires; then
        od -An -v -N20 -tx1 .hg/dirstate | tr -d ' \n'
    else
        hg log --rev . --template '{node}'
    fi
}
# Without the user's config, which can hide files, but with the extensions and permissions that the repository needs.
bare_hg() {
    for extension in largefiles lfs; do
        ! grep -qsx "$extension" .hg/requires "$(cat .hg/sharedpath 2>/dev/null || echo .hg)/store/requires" || set -- --config "extensions.$extension=" "$@"
    done
    for allowed in $([ ! -f .hgsub ] || hg config subrepos); do set -- --config "$allowed" "$@"; done
    HGRCPATH='' hg "$@"
}

case ${1-} in
create)
    # The path comes before the work, so that ramet can clean up after a kill.
    printf '%s\n' "$RAMET_PATH"
    trap 'rm -rf "$RAMET_PATH"' EXIT
    if [ -n "$RAMET_BASE" ]; then
        base=$(hg log --rev "$RAMET_BASE" --template '\n{node}')
        base=$(echo "$base" | tail -n 1)
        [ -n "$base" ] || { echo "the revision $RAMET_BASE is empty" >&2; exit 1; }
    else
        base=$(parent)
    fi
    hg --config extensions.share= share --noupdate "$RAMET_PROJECT_DIR" "$RAMET_PATH" >&2
    hg --cwd "$RAMET_PATH" --config extensions.share= update --quiet --rev "$base" >&2
    trap - EXIT
    printf 'RAMET_BASE=%s\n%s\n' "$base" "$RAMET_PATH"
    ;;
status)
    cd "$RAMET_PATH"
    changed=$(bare_hg status --subrepos --no-status)
    revision=$(parent)
    # Commits go to the shared store. Shelves, bookmarks and merges belong to this copy alone.
    commits=0
    [ -f .hg/sharedpath ] || commits=$(bare_hg log --rev "not public() - ::${RAMET_BASE:-null}" --template x | wc -c)
    other=$(
        { echo .; [ ! -f .hgsub ] || sed -n 's/ *=.*//p' .hgsub; } | while read -r repository; do
            for shelf in "$repository"/.hg/shelved/*.patch; do [ ! -f "$shelf" ] || echo "the shelf $(basename "$shelf" .patch)"; done
        done
        [ ! -f .hg/sharedpath ] || [ ! -s .hg/bookmarks ] || sed 's/^[^ ]* /the bookmark /' .hg/bookmarks
        ! grep -qsvx default .hg/branch || bare_hg log --rev 'wdir()' --template '{ifeq(branch, revset(".") % "{branch}", "", "the uncommitted branch {branch}\n")}'
        for state in merge/state rebasestate histedit-state graftstate shelvedstate; do
            [ ! -f ".hg/$state" ] || { echo 'a merge or rebase is under way'; break; }
        done
    )
    printf '{"files": [%s], "commits": %d, "other": [%s], "revision": "%s"}\n' \
        "$(printf '%s\n' "$changed" | json_list)" "$commits" "$(printf '%s\n' "$other" | json_list)" "$revision"
    ;;
diff)
    cd "$RAMET_PATH"
    bare_hg diff --git --subrepos --rev "$RAMET_BASE"
    # Mercurial's own diff leaves out unknown files, and those that are gone without `hg remove`.
    start_patch
    hg status --subrepos --unknown --no-status | add_to_patch
    bare_hg status --subrepos --deleted --no-status | sed 's/^/path:/' >"$scratch/deleted"
    [ ! -s "$scratch/deleted" ] ||
        bare_hg archive --subrepos --config ui.archivemeta=false --rev "$RAMET_BASE" --include "listfile:$scratch/deleted" "$scratch/a" 2>/dev/null || true
    print_patch
    ;;
remove)
    delete_worktree
    ;;
*)
    echo "usage: $0 create|status|diff|remove" >&2
    exit 2
    ;;
esac
