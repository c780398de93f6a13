function ramet
    if test "$argv[1]" = cd
        set -l dir (RAMET_SHELL=1 command ramet $argv); or return
        if test -d "$dir"; cd $dir; else; printf '%s\n' $dir; end
    else
        command ramet $argv
        set -l ramet_status $status
        _ramet_return
        return $ramet_status
    end
end

# Leaves a worktree that has been removed, by this shell or by anything else.
function _ramet_return --on-event fish_prompt
    test -d "$PWD"; and return
    set -l dir (RAMET_SHELL=1 command ramet cd - 2>/dev/null); and cd $dir
end
