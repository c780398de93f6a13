_ramet_run_before_direnv() {
    [[ ${PROMPT_COMMAND-} == _ramet_follow* ]] || PROMPT_COMMAND="_ramet_follow;${PROMPT_COMMAND//;_ramet_follow/}"
}
[[ ${PROMPT_COMMAND-} == *_ramet_follow* ]] || PROMPT_COMMAND="_ramet_follow${PROMPT_COMMAND:+;$PROMPT_COMMAND}"
