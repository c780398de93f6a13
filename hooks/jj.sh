#!/bin/sh
# ramet's provider for Jujutsu, on the public hook protocol. Usage: jj.sh create|status|diff|remove
set -eu
command -v jj >/dev/null || { echo 'the program jj was not found; install Jujutsu' >&2; exit 127; }

# Lines on stdin become the items of a JSON array.
json_list() { sed '/^$/d; s/[\\"]/\\&/g; s/[[:cntrl:]]/?/g; s/.*/"&"/' | paste -sd, -; }

jj() { command jj --no-pager --color=never --quiet "$@"; }
commit_of() { revision=$1; shift; jj "$@" log --no-graph -r "$revision" -T 'commit_id ++ "\n"'; }
# Sees every new file, whatever the user's config leaves untracked.
snapshot() { jj --config 'snapshot.auto-track="all()"' --config snapshot.max-new-file-size=0 "$@"; }
workspace=ramet-$RAMET_NAME

case ${1-} in
create)
    # Resolved first: `workspace add` leaves a workspace behind when it fails on the revision.
    bases=$(commit_of "${RAMET_BASE:-@-}" --ignore-working-copy)
    [ -n "$bases" ] || { echo "the revision $RAMET_BASE is empty" >&2; exit 1; }
    set --
    for base in $bases; do set -- "$@" -r "$base"; done
    # The path comes before the work, so that ramet can clean up after a kill.
    printf 'RAMET_BASE=%s\n%s\n' "$2" "$RAMET_PATH"
    trap 'jj --ignore-working-copy workspace forget "$workspace"; rm -rf "$RAMET_PATH"' EXIT
    mkdir -p "$RAMET_PATH"
    # The name is still taken if an earlier worktree was deleted by hand.
    jj workspace add --name "$workspace" "$@" "$RAMET_PATH" >&2 || {
        jj --ignore-working-copy workspace forget "$workspace"
        rm -rf "$RAMET_PATH/.jj"
        jj workspace add --name "$workspace" "$@" "$RAMET_PATH" >&2
    }
    trap - EXIT
    ;;
status)
    cd "$RAMET_PATH"
    # Commits outlive a workspace, so only the working-copy commit's changes are unsaved.
    state=$(snapshot log --no-graph -r @ -T 'parents.map(|p| p.commit_id()).join("|") ++ "\n" ++ diff.files().map(|f| f.path() ++ "\n").join("")')
    files=$(printf '%s\n' "$state" | sed 1d | json_list)
    printf '{"files": [%s], "commits": 0, "revision": "%s"}\n' "$files" "$(printf '%s\n' "$state" | sed 1q)"
    ;;
diff)
    cd "$RAMET_PATH"
    snapshot diff --git --from "$RAMET_BASE" --to @
    ;;
remove)
    jj --ignore-working-copy workspace forget "$workspace"
    [ ! -e "$RAMET_PATH" ] || rm -rf "$RAMET_PATH" 2>/dev/null || { chmod -R u+w "$RAMET_PATH" && rm -rf "$RAMET_PATH"; }
    ;;
*)
    echo "usage: $0 create|status|diff|remove" >&2
    exit 2
    ;;
esac
