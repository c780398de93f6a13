#!/bin/sh
# Runs the command in $1, and prints its output without the secrets in RAMET_HIDDEN, one to a line.
#
# This shell keeps the service's mark even if the command clears its environment. The pipe keeps
# `> /dev/stderr` from truncating the log, and its reader outlasts a shutdown's last words.
secrets=${RAMET_HIDDEN-}
unset RAMET_HIDDEN

hide() {
    [ -n "$secrets" ] || exec cat
    set -f
    IFS='
'
    while read -r line || [ -n "$line" ]; do
        for secret in $secrets; do
            case $secret in :*@) mask=':***@' ;; *) mask='***' ;; esac
            masked=
            while :; do
                case $line in *"$secret"*) ;; *) break ;; esac
                masked=$masked${line%%"$secret"*}$mask
                line=${line#*"$secret"}
            done
            line=$masked$line
        done
        printf '%s\n' "$line"
    done
}

/bin/sh -c "$1" 2>&1 | (
    trap '' TERM
    hide
)
