ramet() {
    if [ "${1-}" = cd ]; then
        local ramet_dir
        ramet_dir=$(RAMET_SHELL=1 command ramet "$@") || return
        if [ -d "$ramet_dir" ]; then builtin cd -- "$ramet_dir" || return; else printf '%s\n' "$ramet_dir"; fi
    else
        command ramet "$@"
        _ramet_return
    fi
}

# Leaves a worktree that has been removed, by this shell or by anything else.
_ramet_return() {
    local ramet_status=$? ramet_dir
    if [ ! -d "$PWD" ] && ramet_dir=$(RAMET_SHELL=1 command ramet cd - 2>/dev/null); then
        builtin cd -- "$ramet_dir" || return "$ramet_status"
    fi
    return "$ramet_status"
}
