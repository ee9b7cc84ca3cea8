#!/bin/bash
# Many followers of quiet files, through a rotation of them all, and while they are stopped.
# shellcheck disable=SC2317
. "$(dirname "$0")/lib.sh"
cluster 3
partition p 1,2 min.insync.replicas=1
readonly count=120
readers=()

append_to_all() { for ((i = 0; i < count; i++)); do echo "$1" >>"$T/1/p/f$i" || return; done; }
all_have() { same "$(cat "$T"/out.* | grep -cx "$1")" "$count"; }
rotated_all() { same "$(find "$T/3/p" -name 'f*Z' | wc -l)" "$count"; }
all_gone() { for reader in "${readers[@]}"; do gone "$reader" || return; done; }

must append_to_all old
for ((i = 0; i < count; i++)); do
	cat "$T/$((i % 3 + 1))/p/.follow/start/f$i" >"$T/out.$i" &
	readers+=($!)
done
must within 60 all_have old

must append "$T/1/p/.state/config" rotate.bytes=4
check "files that fall due together are all rotated" within 60 rotated_all
must append_to_all new
check "each follower wakes for its file's next line" within 60 all_have new

# A stopped reader stays in its call, and the node goes on looking at it.
kill -STOP "${readers[@]}"
check "stopped followers hold up no append" append "$T/2/p/other" line
disown "${readers[@]}"
kill -KILL "${readers[@]}"
check "and can all be killed" within 60 all_gone
finish
