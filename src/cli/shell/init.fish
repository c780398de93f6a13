function ramet
    set -l ramet_status 0
    if test "$argv[1]" = cd
        set -l dir (RAMET_SHELL=1 command ramet $argv); or return
        if test -d "$dir"; cd $dir; else; printf '%s\n' $dir; end
    else
        RAMET_SHELL=1 command ramet $argv
        set ramet_status $status
    end
    # The command may have changed the variables of the worktree that the shell is in.
    test -n "$_ramet_state"; and set -g _ramet_pwd ''
    _ramet_follow
    return $ramet_status
end

function _ramet_env
    RAMET_SHELL_STATE="$_ramet_state" command ramet shell-env fish $argv | source
end

# Leaves a worktree that has been removed, and has the variables follow the directory. It also runs after
# each command, which is before direnv's turn at the prompt.
function _ramet_follow --on-event fish_prompt --on-event fish_postexec
    if not test -d "$PWD"
        set -l dir (RAMET_SHELL=1 command ramet cd - 2>/dev/null); and cd $dir
    end
    if functions -q __direnv_export_eval
        # direnv puts back what it has found, so it must never find a worktree's variables.
        if test -n "$_ramet_state"; or test "$PWD" != "$_ramet_pwd"
            test -n "$_ramet_state"; and _ramet_env --leave
            direnv export fish | source
            _ramet_env
        end
    else if test "$PWD" != "$_ramet_pwd"
        _ramet_env
    end
    set -g _ramet_pwd $PWD
end
