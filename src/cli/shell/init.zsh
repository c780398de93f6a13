_ramet_run_before_direnv() {
    precmd_functions=(_ramet_follow ${precmd_functions:#_ramet_follow})
    chpwd_functions=(_ramet_follow ${chpwd_functions:#_ramet_follow})
}
autoload -Uz add-zsh-hook compinit
add-zsh-hook precmd _ramet_follow
(( $+functions[compdef] )) || compinit -i
