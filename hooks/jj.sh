#!/bin/sh
# ramet's provider for Jujutsu, on the public hook protocol. Usage: jj.sh create|status|diff|remove
set -eu
command -v jj >/dev/null || { echo 'the program jj was not found; install Jujutsu' >&2; exit 127; }

# shellcheck source=hooks/common.sh
. "$(dirname "$0")/common.sh"

jj() { command jj --no-pager --color=never "$@"; }
# Prints a template for each commit of a revset, without taking a snapshot.
each() { jj --ignore-working-copy log --no-graph -r "$1" -T "$2"; }
# Takes a snapshot by the user's own rules, and prints what they leave out: tracking that here would
# put it into the user's next commit.
untracked() {
    listed=$(jj status 2>/dev/null) || listed=$(jj status) || exit 1
    printf '%s\n' "$listed" | sed -n 's/^? //p'
}
# jj does not see the files outside a sparse workspace's patterns.
unseen() {
    patterns=$(jj --ignore-working-copy sparse list) || exit 1
    [ "$patterns" = . ] || find . -name .jj -prune -o ! -type d -print | cut -c3- | patterns=$patterns awk '
        BEGIN { split(ENVIRON["patterns"], seen, "\n") }
        { for (at in seen) if (index($0 "/", seen[at] "/") == 1) next; print }'
}
# Two `workspace add` at once can leave the main workspace at an operation that the log has lost.
take_turn() { if command -v flock >/dev/null; then exec 9<.jj && flock 9; fi; }
workspace=ramet-${RAMET_NAME:?}

case ${1-} in
create)
    # A restore asks for `edit:COMMIT:PARENTS`, to go on with the very change that it was on. If that
    # has been rebased since, the saved files would undo what it got, so they get their old parents.
    change=
    case $RAMET_BASE in edit:*)
        change=$(each "present($(echo "$RAMET_BASE" | cut -d: -f2)) & ::visible_heads()" change_id)
        RAMET_BASE=${RAMET_BASE##*:}
        [ -z "$(each "($RAMET_BASE) ~ ::visible_heads()" commit_id)" ] ||
            echo 'Its parent has been rewritten since, and is now divergent: jj rebase, then jj abandon the old one.' >&2
        ;;
    esac
    # Resolved first: `workspace add` leaves a workspace behind when it fails on the revision.
    bases=$(each "${RAMET_BASE:-@-}" 'commit_id ++ "\n"')
    [ -n "$bases" ] || { echo "the revision $RAMET_BASE is empty" >&2; exit 1; }
    set --
    for base in $bases; do set -- "$@" -r "$base"; done
    # The path comes before the work, so that ramet can clean up after a kill.
    printf '%s\n' "$RAMET_PATH"
    take_turn
    trap 'jj --quiet --ignore-working-copy workspace forget "$workspace"; rm -rf "$RAMET_PATH"' EXIT
    mkdir -p "$RAMET_PATH"
    add() { jj --quiet workspace add --sparse-patterns full --name "$workspace" "$@" "$RAMET_PATH" >&2; }
    # The name is still taken if an earlier worktree was deleted by hand.
    add "$@" 2>/dev/null || {
        jj --quiet --ignore-working-copy workspace forget "$workspace"
        rm -rf "$RAMET_PATH/.jj"
        add "$@"
    }
    cd "$RAMET_PATH"
    # On several parents, only the new commit itself has the files that the worktree starts with.
    [ $# = 2 ] || base=$(each @ commit_id)
    [ -z "$change" ] || jj --quiet edit "$change" >&2 || true
    trap - EXIT
    printf 'RAMET_BASE=%s\n%s\n' "$base" "$RAMET_PATH"
    ;;
status)
    cd "$RAMET_PATH"
    # Commits outlive a workspace, so only the working-copy commit's changes are unsaved.
    new=$(unseen & untracked && wait $!)
    state=$(each @ '"edit:" ++ commit_id ++ ":" ++ parents.map(|p| p.commit_id()).join("|") ++ "\n" ++ parents.map(|p| p.change_id()).join("|") ++ "\n" ++ diff.files().map(|f| f.path() ++ "\n").join("")')
    files=$(printf '%s\n%s\n' "$state" "$new" | sed 1,2d | json_list)
    revision=$(printf '%s\n' "$state" | sed 1q)
    # With no work to protect, a restore can follow its parent through any rewriting.
    [ -n "$files" ] || [ "${revision##*:}" != "$RAMET_BASE" ] || revision=${revision%:*}:$(printf '%s\n' "$state" | sed -n 2p)
    printf '{"files": [%s], "commits": 0, "revision": "%s"}\n' "$files" "$revision"
    ;;
diff)
    cd "$RAMET_PATH"
    new=$(untracked)
    # By git, since jj leaves the content of binary files out.
    git --git-dir="$(jj git root)" diff-tree -r --patch --binary --find-renames "$RAMET_BASE" "$(each @ commit_id)"
    start_patch
    printf '%s\n' "$new" | while IFS= read -r path; do [ -z "$path" ] || find "./$path" ! -type d; done | add_to_patch
    print_patch
    ;;
remove)
    take_turn
    # From inside if that can be, since it may have been renamed.
    jj --quiet --ignore-working-copy -R "$RAMET_PATH" workspace forget 2>/dev/null ||
        jj --quiet --ignore-working-copy workspace forget "$workspace"
    exec 9<&-
    delete_worktree
    ;;
*)
    echo "usage: $0 create|status|diff|remove" >&2
    exit 2
    ;;
esac
