#!/bin/bash
# A node and a client are cut off from the leader alone, and reach it through another node.
# Then the client's own link is slow.
. "$(dirname "$0")/lib.sh"
. "$(dirname "$0")/clients.sh"
on_hosts 4
cluster 3
partition p 1
add_client web --allow 'p:append,read'
mount_client web 4
must append "$T/1/p/f" first

# routes add|delete: to and from host 1.
routes() {
	local h
	for h in 3 4; do
		must on "$h" ip route "$1" blackhole 10.78.0.1
		must on 1 ip route "$1" blackhole "10.78.0.$h"
	done
}

writers=()
for h in 3 4; do
	writer "$T/$h/p/f" "w$h" &
	writers+=($!)
	must advances "w$h"
done
routes add
check "health names the pair" within 30 refused 'node 1 runs, but node 3 cannot reach it at 10.78.0.1' "isrfs health $T/2"
check "on the client too" within 30 refused 'node 1 runs, but' "isrfs health $T/4"
seq 400000 >"$T/bulk"
for h in 3 4; do
	P=$T/$h/p
	check "host $h appends" advances "w$h"
	check "makes a file, and fills it" within 10 cp "$T/bulk" "$P/bulk$h"
	check "sees its size" same "$(stat -c %s "$P/bulk$h")" "$(stat -c %s "$T/bulk")"
	check "reads it" cmp "$T/bulk" "$P/bulk$h"
	check "follows a stream" same "$(timeout 30 head -n 1 "$P/.follow/start/f")" first
	check "and holds a lock against the leader" flock -w 30 "$P/f" sh -c "! flock -n $T/1/p/f true"
done
check "the client still lacks what it lacked" refused 'permission denied' "rm $T/4/p/bulk3"

routes delete
check "health passes once the network is mended" quietly isrfs health "$T/2" --wait 30s
for h in 3 4; do must advances "w$h"; done
touch "$T/stop" && wait "${writers[@]}"
for h in 3 4; do
	check "host $h lost and doubled nothing" intact "$T/1/p/f" "w$h"
	check "and saw only pauses" holds "$T/errors.w$h" ""
done
origins() { grep "\"line\":\"$1 " "$T/1/p/.from/start/.all.json" | grep -o '"origin":"[^"]*"' | sort -u; }
check "the node's lines are its own" same "$(origins w3)" '"origin":"node 3"'
check "and so are the client's" same "$(origins w4)" '"origin":"client web"'

partition wide 1
must xargs -P 4 -n 100 touch < <(seq -f "$T/1/wide/%0255g" 1500)
throttle_to 4 1mbit
must quietly isrfs client set web "$T/1" --allow wide:append
check "a client gets a view that takes seconds to come" within 90 append "$T/4/wide/f" slow
finish
