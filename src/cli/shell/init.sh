ramet() {
    local ramet_dir ramet_status
    if [ "${1-}" = cd ]; then
        ramet_dir=$(RAMET_SHELL=1 command ramet "$@") || return
        if [ -d "$ramet_dir" ]; then builtin cd -- "$ramet_dir" || return; else printf '%s\n' "$ramet_dir"; fi
    else
        RAMET_SHELL=1 command ramet "$@"
    fi
    ramet_status=$?
    # The command may have changed the variables of the worktree that the shell is in.
    [ -z "${_ramet_state-}" ] || _ramet_pwd=
    _ramet_follow
    return "$ramet_status"
}

_ramet_env() {
    eval "$(RAMET_SHELL_STATE=${_ramet_state-} command ramet shell-env bash "$@")"
}

# Runs before each prompt. It leaves a worktree that has been removed, and has the variables follow the directory.
_ramet_follow() {
    local ramet_status=$? ramet_dir
    if [ ! -d "$PWD" ] && ramet_dir=$(RAMET_SHELL=1 command ramet cd - 2>/dev/null); then
        builtin cd -- "$ramet_dir" || return "$ramet_status"
    fi
    if typeset -f _direnv_hook >/dev/null; then
        # direnv puts back what it has found, so it must never find a worktree's variables.
        _ramet_run_before_direnv
        if [ -n "${_ramet_state-}" ] || [ "$PWD" != "${_ramet_pwd-}" ]; then
            [ -z "${_ramet_state-}" ] || _ramet_env --leave
            _direnv_hook
            _ramet_env
        fi
    elif [ "$PWD" != "${_ramet_pwd-}" ]; then
        _ramet_env
    fi
    _ramet_pwd=$PWD
    return "$ramet_status"
}
