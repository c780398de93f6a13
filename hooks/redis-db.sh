#!/bin/sh
# A `command` resource: one logical database on a shared Redis. Usage: redis-db.sh create|destroy
#
# SHARED_REDIS is the server's URL, without a database number. Database 0 stays the main checkout's,
# and holds the claims. Pub/sub and FLUSHALL cross logical databases; the `redis` type has no such gap.
set -eu

server=${SHARED_REDIS:-redis://127.0.0.1:6379}
# Each script runs atomically on the server, so two worktrees never get the same number.
run() { redis-cli -e --no-auth-warning -u "$server" EVAL "$1" 0 "$RAMET_RESOURCE_ID"; }

case ${1-} in
create)
    number=$(run '
        for db = 1, 1023 do
            if redis.pcall("SELECT", db).err then break end
            local empty = redis.call("DBSIZE") == 0
            redis.call("SELECT", 0)
            if empty and redis.call("HSETNX", "ramet:databases", db, ARGV[1]) == 1 then return db end
        end
        return redis.error_reply("every logical database is taken")')
    echo "REDIS_URL=$server/$number"
    ;;
destroy)
    run '
        local claims = redis.call("HGETALL", "ramet:databases")
        for at = 1, #claims, 2 do
            if claims[at + 1] == ARGV[1] then
                redis.call("HDEL", "ramet:databases", claims[at])
                redis.call("SELECT", claims[at])
                return redis.call("FLUSHDB")
            end
        end' >/dev/null
    ;;
*)
    echo "usage: $0 create|destroy" >&2
    exit 2
    ;;
esac
