#!/bin/bash
# Files that were written under the mount point while nothing was mounted.
. "$(dirname "$0")/lib.sh"
cluster 2
healthy() { quietly isrfs health "$T/$1" --wait 30s; }
names() { within 30 refused "$2" "isrfs health $T/$1"; }

stop 2
must mkdir -p "$T/2/p/empty"
start 2
check "empty directories are no fault" healthy 2

stop 2
must append "$T/2/p/log" stray
start 2
check "health names a covered file at once" refused 'node 2 .* mount point: p/log$' "isrfs health $T/2"
check "on the other nodes too" names 1 'node 2 .* mount point: p/log$'
check "with a kind of its own" same "$(isrfs health "$T/1" --json | jq -c '.causes[] | select(.kind == "covered-files").nodes')" '[2]'
check "the node reports it" explained 2 'mount point: p/log'
crash 2
start 2
check "also after a crash" refused 'mount point: p/log$' "isrfs health $T/2"

must mkdir "$T/bare"
must mount --bind "$T" "$T/bare"
bare=$T/bare/2
check "a bind mount of the parent reaches it" holds "$bare/p/log" stray
must ln -s / "$bare/a"$'\n'"$(printf '\377%.0s' {1..200})"
check "a later one is found, and its name stays text" names 1 '2 files .* such as a\\x0a\\xff'
(cd "$bare/p" && seq 1500 | xargs touch)
check "counting has a bound" names 1 'at least 1000 files'
must rm -r "${bare:?}"/*
check "removing them mends it without a restart" healthy 1
finish
