#!/bin/bash
# One node's wrong clock expires nothing early and dates nothing late, and health names it.
. "$(dirname "$0")/lib.sh"
faketime=(/usr/lib/*/faketime/libfaketimeMT.so.1)
[[ -e ${faketime[0]} ]] || skip "libfaketime is not installed"

# set_clock OFFSET: steps node 1's clock, which that node reads anew at each call.
set_clock() { echo "$1" >"$T/offset.new" && mv "$T/offset.new" "$T/offset"; }

start_faked() {
	isrfs() {
		LD_PRELOAD=${faketime[0]} FAKETIME_TIMESTAMP_FILE=$T/offset FAKETIME_NO_CACHE=1 \
			FAKETIME_DONT_FAKE_MONOTONIC=1 NO_FAKE_STAT=1 \
			ASAN_OPTIONS=$ASAN_OPTIONS:verify_asan_link_order=0 exec isrfs "$@"
	}
	launch 1
	unset -f isrfs
	must within 30 holds "$T/1/.cluster/node" 1
}

P=$T/2/p
rotated() { [[ ! -s $P/log ]]; }
write_and_rotate() { append "$T/1/p/log" "$1" && within 10 rotated; }
none_late() {
	holds "$P/.from/@$(date -d '1 hour' +%s)/log" "" &&
		same "$(find "$P" -maxdepth 1 \( -newermt '1 hour' -o -newerct '1 hour' \))" ""
}
names_clock() { refused "$2" "isrfs health $T/$1"; }

init_cluster 3
set_clock +0
start_faked
start 2 3
must within 30 settled 1
partition p 1,2,3 rotate.ms=500 retention.ms=1h
partition alone 1 rotate.bytes=2 retention.ms=1h
must write_and_rotate 1
must append "$T/2/alone/log" 1

set_clock +60d
check "health names a clock that has stepped" within 10 names_clock 2 'clock of node 1 is 60 days ahead'
check "also on that node" names_clock 1 'clock of node 1 is 60 days ahead'
check "rotation goes on" write_and_rotate 2
must touch "$T/1/p/touched"
check "no record or file is dated late" none_late
check "a partition of one replica keeps its file" holds "$T/2/alone/.from/start/log" 1

set_clock -5h
check "health names a clock that is behind" within 10 names_clock 3 'clock of node 1 is 5 hours behind'
check "rotation goes on under it" write_and_rotate 3
check "and is dated rightly" same "$(find "$P" -maxdepth 1 -name 'log*' ! -newerct '1 hour ago')" ""

# With no third clock to be had, neither node can tell which is wrong.
line=3
for offset in +60d -5h; do
	for n in "${!pid[@]}"; do stop "$n"; done
	set_clock $offset
	start_faked
	start 2
	must within 30 in_sync p 1,2
	lead "$P" 1
	check "$offset, of two nodes: rotation goes on" write_and_rotate $((++line))
	check "nothing is dated late" none_late
	check "health names both" names_clock 2 'clocks of nodes 1,2 are .* apart'
done

set_clock +0
start 3
check "health is good once the clock is set" quietly isrfs health "$T/2" --wait 30s
check "nothing has expired" holds "$P/.from/start/log" "$(seq 5)"
check "retention.ms=6M is refused" refused 'ambiguous.*180d|180d' "isrfs create $T/2/q --set retention.ms=6M"
check "and so is --wait 1M" refused ambiguous "isrfs health $T/2 --wait 1M"
must append "$P/.state/config" retention.ms=100ms
check "config gives a small retention its unit" grep -qx retention.ms=100ms "$P/.state/config"
check "and the files expire" within 20 holds "$P/.from/start/log" ""

stop 1
set_clock -60d
start_faked
check "a node too far behind to link says why" within 10 names_clock 1 'clock of node 1 shows'
finish
