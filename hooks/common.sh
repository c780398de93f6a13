# shellcheck shell=sh
# What the built-in providers share. `ramet provider show` puts it in place of the line that reads it.

# Lines on stdin become the items of a JSON array.
json_list() { sed '/^$/d; s/[\\"]/\\&/g; s/[[:cntrl:]]/?/g; s/.*/"&"/' | paste -sd, -; }

# A patch between two files or folders that are in no git repository.
patch_between() { git diff --no-index --binary --no-color --no-ext-diff --no-textconv --no-renames "$@" || [ $? = 1 ]; }

# A patch that adds the files named on stdin.
added_patch() { while IFS= read -r file; do patch_between --src-prefix=a/ --dst-prefix=b/ -- /dev/null "$file"; done; }

# ramet deletes in the background what is moved to RAMET_SCRAP.
delete_worktree() {
    [ -e "$RAMET_PATH" ] || return 0
    if [ -n "${RAMET_SCRAP-}" ] && mv "$RAMET_PATH" "$RAMET_SCRAP" 2>/dev/null; then return 0; fi
    rm -rf "$RAMET_PATH" 2>/dev/null || { chmod -R u+w "$RAMET_PATH" && rm -rf "$RAMET_PATH"; }
}
