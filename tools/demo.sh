#!/bin/bash
# tools/demo.sh start ISRFS | stop
#
# Three nodes on loopback in .demo, and a short tour. They take three ports from $DEMO_PORT on.
# shellcheck disable=SC2016 # The tour's commands are shown first, and expanded as they run.
set -u

DEMO=$(realpath "$(dirname "$0")/..")/.demo
PORT=${DEMO_PORT:-7421}
bold='' plain=''
[[ ! -t 1 || ${NO_COLOR:-} ]] || bold=$'\e[1m' plain=$'\e[0m'

fail() {
	echo "demo: $*" >&2
	exit 1
}

# Prints the id of node $1's process, unless it has ended and the id may be another's.
node_pid() {
	local id
	id=$(cat "$DEMO/nodes/$1/isrfs.pid" 2>/dev/null) &&
		readlink "/proc/$id"/fd/* | grep -qF "$DEMO/nodes/$1/" && echo "$id"
}

ended() { ! node_pid "$1"; }

# await COMMAND...: for up to 20 seconds.
await() {
	local deadline=$((SECONDS + 20))
	until "$@" >/dev/null 2>&1; do
		((SECONDS < deadline)) || fail "gave up waiting for: $*"
		sleep 0.05
	done
}

stop() {
	local n id
	for n in 1 2 3; do
		id=$(node_pid $n) && kill -CONT "$id" && kill -TERM "$id"
	done
	for n in 1 2 3; do
		await ended $n
		# Only a node that was killed leaves a mount. Its keeper exits once that is gone.
		fusermount3 -uz "$DEMO/mnt$n" 2>/dev/null
	done
	rm -rf --one-file-system "$DEMO"
}

# A reader at a terminal gets a moment for each step.
say() {
	[[ ! -t 1 ]] || sleep 1
	printf '\n%s# %s%s\n' "$bold" "$*" "$plain"
}

run() {
	echo "\$ $1"
	eval "$1" || fail "that command failed"
}

state_is() { [[ $(<"mnt$1/orders-0/.state/$2") == "$3" ]]; }
all_in_sync() { state_is 1 isr 1,2,3 && state_is 2 isr 1,2,3 && state_is 3 isr 1,2,3; }

start_nodes() {
	local n addresses=(127.0.0.1:{"$PORT","$((PORT + 1))","$((PORT + 2))"})
	say "Three nodes in $DEMO, with their own certificate authority."
	run "isrfs init nodes ${addresses[*]} --set node.timeout.ms=4s >/dev/null"
	for n in 1 2 3; do run "mkdir mnt$n && isrfs mount nodes/$n mnt$n"; done
	await grep -x '[1-3]' mnt1/.cluster/controller
	await sh -c '! sed 1d mnt1/.cluster/nodes | grep -w down'
}

show_append() {
	say "A directory is a partition. Append on one mount, and read on another."
	run "isrfs create mnt1/orders-0 --replicas 1,2,3"
	await all_in_sync
	run "echo 'order 1' >> mnt2/orders-0/app.log"
	run "cat mnt3/orders-0/app.log"
}

show_watermark() {
	local frozen=3 other=2 writer
	[[ $(<mnt1/.cluster/controller) != 3 ]] || frozen=2 other=3

	say "Freeze a follower. The next line is in the leader's log, above HW: hidden, and its writer waits."
	run "kill -STOP \$(cat nodes/$frozen/isrfs.pid)"
	run "echo 'order 2' >> mnt$other/orders-0/app.log &"
	writer=$!
	await state_is 1 leo 2
	run "grep . mnt1/orders-0/.state/{leo,hw,isr}"
	run "cat mnt1/orders-0/app.log"

	say "After node.timeout.ms the follower leaves the ISR. HW moves, and the line appears."
	run "wait $writer"
	await state_is 1 osr $frozen
	run "grep . mnt1/orders-0/.state/{leo,hw,isr,osr}"
	run "cat mnt1/orders-0/app.log"
	run "kill -CONT \$(cat nodes/$frozen/isrfs.pid)"
	await all_in_sync
}

show_failover() {
	say "Kill the leader. The append pauses, and a follower leads a new epoch from offset 2."
	run 'kill -9 $(cat nodes/1/isrfs.pid)'
	run "echo 'order 3' >> mnt3/orders-0/app.log"
	run "grep . mnt2/orders-0/.state/{leader,leader-epoch-cache}"

	say "Start it again. It catches up and rejoins."
	run "isrfs mount nodes/1 mnt1"
	await all_in_sync
	run "isrfs describe mnt1"
	run "cat mnt1/orders-0/app.log"
}

start() {
	PATH=$(dirname "$(realpath "$1")"):$PATH
	if [[ -e $DEMO ]]; then
		echo "demo: removing the last demo first"
		stop
	fi
	mkdir "$DEMO" && cd "$DEMO" || exit
	trap stop EXIT # A tour that fails leaves nothing behind, least of all a frozen mount.
	start_nodes
	show_append
	show_watermark
	show_failover
	trap - EXIT

	say "All three are mounted and in sync. From the top of the checkout, try:"
	cat <<-'END'
		date >> .demo/mnt1/orders-0/app.log
		tail -f .demo/mnt2/orders-0/app.log
		grep . .demo/mnt3/orders-0/.state/*
		cat .demo/mnt1/.cluster/nodes
		make demo-stop
	END
}

case ${1:-}:$# in
start:2) start "$2" ;;
stop:1) if [[ -e $DEMO ]]; then stop && echo "demo: stopped and removed"; else echo "demo: none is running"; fi ;;
*) fail "usage: tools/demo.sh start ISRFS | stop" ;;
esac
