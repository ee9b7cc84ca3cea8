#!/bin/bash
# The table in docs/operations/containers.md: what a mount namespace sees through a restart of the
# node, and after a new mount.
. "$(dirname "$0")/lib.sh"
must mount --bind "$T" "$T" && must mount --make-shared "$T"
cluster 1 --set mount.hold.ms=5min
partition p 1
must mkdir "$T/volume" "$T/above"

# The container has its own mounts and processes. It writes a line whenever it is told to.
must mkfifo "$T/orders"
# shellcheck disable=SC2016 # The inner shell expands it.
unshare --mount --propagation slave --pid --fork bash -c '
	mount --bind "$0/1/p" "$0/volume" && mount --rbind "$0" "$0/above" && exec 3>>"$0/volume/f" || exit
	while read -r step; do
		{ echo "descriptor $step" >&3; echo "partition $step" >>"$0/volume/f"
		echo "above $step" >>"$0/above/1/p/f"; } 2>"$0/errors.$step"
		touch "$0/done.$step"
	done <>"$0/orders"' "$T" &

# step NAME WAY...: just these ways to the file work.
step() {
	local way wanted=()
	echo "$1" >"$T/orders"
	must within 60 test -e "$T/done.$1"
	for way in "${@:2}"; do wanted+=("$way $1"); done
	same "$(grep " $1\$" "$T/1/p/f")" "$(lines "${wanted[@]}")"
}

check "a container can write" step first descriptor partition above
kill_node 1 && start 1
check "all of it works after a crash" step crashed descriptor partition above
must end_node USR1 1 0 && start 1
check "and after a restart" step restarted descriptor partition above
stop 1 && start 1
check "after a new mount, only the directory above does" step remounted above
check "and the others say why" same "$(grep -c 'not connected' "$T/errors.remounted")" 2
finish
