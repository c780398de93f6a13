#!/bin/sh
# ramet's provider for Subversion, on the public hook protocol. Usage: svn.sh create|status|diff|remove
set -eu
command -v svn >/dev/null || { echo 'the program svn was not found; install Subversion' >&2; exit 127; }

# shellcheck source=hooks/common.sh
. "$(dirname "$0")/common.sh"

# Names that are not ASCII need a locale that has them, and the user's config must hide no file.
export LC_ALL=C.UTF-8
ignores='*.o *.lo *.la *.al .libs *.so *.so.[0-9]* *.a *.pyc *.pyo __pycache__ *.rej *~ #*# .#* .*.swp .DS_Store [Tt]humbs.db'
svn() { command svn --non-interactive --config-option "config:miscellany:global-ignores=$ignores" "$@"; }
# After a commit the root of a working copy stays at its old revision, and only the files move on.
newest() { sed 's/.*://; s/[^0-9]//g'; }
deletions_since() { svn diff --summarize --revision "$1" . | grep -c ^D || true; }
# Far quicker than a status, which is asked only after this.
may_hold_locks() { grep -q locktoken: .svn/wc.db; }
# svn names a new folder as a whole, whatever in it an `svn add` would leave out.
unignored_below() (
    inherited=$(cd "${1%/*}" && svn propget --show-inherited-props svn:global-ignores . 2>/dev/null | sed 's/^.* - //')
    set -f -- "$1" '(' -name .git
    for pattern in $ignores $inherited; do set -- "$@" -o -name "$pattern"; done
    find "$@" ')' -prune -o ! -type d -print
)
# The only path ever given to svn is `.`, since it reads an `@` in one as a revision.

case ${1-} in
create)
    url=$(svn info --show-item url .)
    # A base is a revision, or a URL such as ^/branches/x, with or without @REVISION.
    case $RAMET_BASE in
    '') ;;
    */*)
        url=$(svn info --show-item url -- "$RAMET_BASE")
        revision=$(svn info --show-item revision -- "$RAMET_BASE")
        ;;
    *) revision=$(svn info --show-item revision --revision "$RAMET_BASE" .) ;;
    esac
    # The path comes before the work, so that ramet can clean up after a kill.
    printf '%s\n' "$RAMET_PATH"
    trap 'wait; rm -rf "$RAMET_PATH"' EXIT
    mkdir -p "$RAMET_PATH"
    # The main checkout's pristine copies save the download. Its locks must not come along.
    { ! may_hold_locks && cp -Rp .svn "$RAMET_PATH/" && cd "$RAMET_PATH" && svn revert --quiet --recursive .; } >/dev/null 2>&1 &
    copying=$!
    version=$(svnversion .)
    [ -n "$RAMET_BASE" ] || revision=$(echo "$version" | newest)
    # A commit that only deletes leaves no file with its revision, so the first without those files is looked for.
    if [ -z "$RAMET_BASE" ] && grep -q not-present .svn/wc.db; then
        own=$(deletions_since BASE)
        for later in $(svn log --quiet --revision "$revision:HEAD" . | sed -n 's/^r\([0-9]*\) .*/\1/p'); do
            [ "$(deletions_since "$revision")" -gt "$own" ] || break
            revision=$later
        done
    fi
    cd "$RAMET_PATH"
    if ! wait "$copying"; then
        find . -mindepth 1 -maxdepth 1 -exec rm -rf {} +
        svn checkout --quiet "$url@$revision" .
    elif [ -n "$RAMET_BASE" ] || [ "${version%M}" != "$revision" ] || grep -q svn:externals .svn/wc.db; then
        svn switch --quiet --ignore-ancestry --set-depth infinity "$url@$revision" .
    fi >&2
    trap - EXIT
    printf 'RAMET_BASE=%s@%s\n%s\n' "$url" "$revision" "$RAMET_PATH"
    ;;
status)
    cd "$RAMET_PATH"
    listed=$(svn status .)
    # Content, properties, and tree conflicts; externals are listed with the rest.
    is_change='^([ACDMR?!~].{6}|[ X][CM].{5}| {6}C) '
    changed=$(printf '%s\n' "$listed" | grep -E "$is_change" | cut -c9-)
    other=$(find .svn/experimental/shelves -name '*.current' 2>/dev/null | sed 's/.*/a shelf/')
    externals=false
    if printf '%s\n' "$listed" | sed -n '/^Performing status on external/,$p' | grep -Eq "$is_change"; then externals=true; fi
    printf '{"files": [%s], "commits": 0, "other": [%s], "externals": %s, "revision": "%s@%s"}\n' \
        "$(printf '%s\n' "$changed" | json_list)" "$(printf '%s\n' "$other" | json_list)" "$externals" \
        "$(svn info --show-item url .)" "$(svnversion . | newest)"
    ;;
diff)
    cd "$RAMET_PATH"
    start_patch
    # The base as a working copy, so that keywords and line ends are written alike on both sides.
    cp -Rp .svn "$scratch/a/"
    (cd "$scratch/a" && svn revert --quiet --recursive . && svn switch --quiet --ignore-ancestry --ignore-externals "$RAMET_BASE" . && rm -rf .svn)
    svn info --recursive --show-item kind . | sed -n 's/^file  *//p' | add_to_patch
    svn status --ignore-externals . | sed -n 's/^?.\{7\}//p' | while IFS= read -r path; do unignored_below "./$path"; done | add_to_patch
    print_patch
    ;;
remove)
    [ -e "$RAMET_PATH" ] || exit 0
    # A lock whose token goes with the working copy would block everyone else.
    (cd "$RAMET_PATH" && may_hold_locks && svn status --quiet . | sed -n 's/^.....K..//p' | while IFS= read -r file; do svn unlock --quiet -- "$file@"; done) || true
    delete_worktree
    ;;
*)
    echo "usage: $0 create|status|diff|remove" >&2
    exit 2
    ;;
esac
