#!/bin/sh
# A `command` resource: a Docker Compose project of the worktree's own. Usage: compose.sh create|destroy
#
# Containers, networks and volumes are named after the resource's unique id. Publish ports through
# variables, such as "${WEB_PORT}:80", and list their `port` resources in `after`.
set -eu

compose() {
    if command -v docker-compose >/dev/null; then docker-compose "$@"; else docker compose "$@"; fi
}

case ${1-} in
create)
    # With this variable, a plain `docker compose` in the worktree means the same project.
    echo "COMPOSE_PROJECT_NAME=$RAMET_RESOURCE_ID"
    cd "$RAMET_PATH"
    compose --project-name "$RAMET_RESOURCE_ID" up --detach --wait >&2
    ;;
destroy)
    # Away from any Compose file: the worktree's may be gone, and the labels say what to remove.
    cd /
    compose --project-name "$RAMET_RESOURCE_ID" down --volumes --remove-orphans >&2
    ;;
*)
    echo "usage: $0 create|destroy" >&2
    exit 2
    ;;
esac
