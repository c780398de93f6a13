#!/bin/sh
# ramet's provider for Fossil, on the public hook protocol. Usage: fossil.sh create|status|diff|remove
set -eu
command -v fossil >/dev/null || { echo 'the program fossil was not found; install Fossil' >&2; exit 127; }

# shellcheck source=hooks/common.sh
. "$(dirname "$0")/common.sh"

field() { sed -n "s/^$1: *//p"; }

case ${1-} in
create)
    info=$(fossil info)
    repository=$(printf '%s\n' "$info" | field repository)
    base=$(printf '%s\n' "$info" | field checkout)
    if [ -n "$RAMET_BASE" ]; then
        base=$(fossil info -- "$RAMET_BASE" | field hash)
        [ -n "$base" ] || { echo "unknown revision $RAMET_BASE" >&2; exit 1; }
    fi
    # The path comes before the work, so that ramet can clean up after a kill.
    printf 'RAMET_BASE=%s\n%s\n' "${base%% *}" "$RAMET_PATH"
    trap 'rm -rf "$RAMET_PATH"' EXIT
    mkdir -p "$RAMET_PATH"
    cd "$RAMET_PATH"
    fossil open "$repository" "${base%% *}" --nosync --nested >/dev/null
    trap - EXIT
    ;;
status)
    cd "$RAMET_PATH"
    changed=$(fossil changes --hash --no-classify --no-merge --rel-paths && fossil extras --dotfiles --rel-paths)
    # Commits go to the repository. Stashes and merges belong to this checkout alone.
    other=$(
        fossil stash list | sed -n 's/^ *\([0-9][0-9]*\): \[.*/the stash \1/p'
        fossil changes --merge | sed -n '1s/.*/a merge is under way/p'
    )
    revision=$(fossil info | field checkout)
    printf '{"files": [%s], "commits": 0, "other": [%s], "revision": "%s"}\n' \
        "$(printf '%s\n' "$changed" | json_list)" "$(printf '%s\n' "$other" | json_list)" "${revision%% *}"
    ;;
diff)
    cd "$RAMET_PATH"
    start_patch
    fossil tarball "$RAMET_BASE" "$scratch/a.tgz" --name a
    tar -xzf "$scratch/a.tgz" -C "$scratch"
    for generated in manifest manifest.uuid manifest.tags; do fossil ls -r "$RAMET_BASE" | grep -qx "$generated" || rm -f "$scratch/a/$generated"; done
    { fossil ls && fossil extras --dotfiles --rel-paths; } | add_to_patch
    print_patch
    ;;
remove)
    if ! (cd "$RAMET_PATH" && [ -f .fslckout ] && fossil close --force) 2>/dev/null; then
        # The repository would list a checkout that was deleted by hand for ever.
        quoted=$(printf '%s' "ckout:$RAMET_PATH/" | sed "s/'/''/g")
        fossil sql "DELETE FROM repository.config WHERE name = '$quoted'" </dev/null
    fi
    delete_worktree
    ;;
*)
    echo "usage: $0 create|status|diff|remove" >&2
    exit 2
    ;;
esac
