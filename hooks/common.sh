# shellcheck shell=sh
# What the built-in providers share. `ramet provider show` puts it in place of the line that reads it.

# Lines on stdin become the items of a JSON array.
json_list() { sed '/^$/d; s/[\\"]/\\&/g; s/[[:cntrl:]]/?/g; s/.*/"&"/' | paste -sd, -; }

# A diff is built from two folders, `a` for the base and `b` for the present files.
start_patch() {
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
    mkdir "$scratch/a" "$scratch/b"
}
# Copies into `b` the files named on stdin that exist.
add_to_patch() {
    while IFS= read -r file; do if [ -f "$file" ] || [ -L "$file" ]; then printf './%s\0' "$file"; fi; done |
        tar --null -cf - -T - | tar -xf - -C "$scratch/b"
}
# Without the user's git config, which could convert line ends.
print_patch() {
    GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1 git -C "$scratch" -c core.attributesFile=/dev/null \
        diff --no-index --binary --no-ext-diff --no-renames --no-prefix a b || [ $? = 1 ]
}

# ramet deletes in the background what is moved to RAMET_SCRAP.
delete_worktree() {
    [ -e "$RAMET_PATH" ] || return 0
    if [ -n "${RAMET_SCRAP-}" ] && mv "$RAMET_PATH" "$RAMET_SCRAP" 2>/dev/null; then return 0; fi
    rm -rf "$RAMET_PATH" 2>/dev/null || { chmod -R u+w "$RAMET_PATH" && rm -rf "$RAMET_PATH"; }
}
