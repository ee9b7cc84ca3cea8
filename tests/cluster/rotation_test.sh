#!/bin/bash
# Rotation and retention, with writers on three hosts that hold the file open.
# shellcheck source-path=SCRIPTDIR disable=SC2317
. "$(dirname "$0")/lib.sh"
cluster 3

STAMP='[0-9]{8}T[0-9]{6}\.[0-9]{3}Z'
rotated_count() { find "$(dirname "$1")" -regextype egrep -regex "$1\.$STAMP" | wc -l; }
rotated_over() { (($(rotated_count "$1") > $2)); }
rotated_none() { same "$(rotated_count "$1")" 0; }
largest() { stat -c %s "$@" | sort -n | tail -n 1; }

# holder FILE NAME: like `writer`, but through one descriptor, and in pieces that end mid-line.
holder() {
	local i=0
	exec >>"$1" 2>"$T/errors.$2"
	until [[ -e $T/stop ]]; do
		printf '%s ' "$2" && echo "$((++i))"
		((i % 20)) || sleep 0.01
	done
	dd conv=notrunc,fsync status=none </dev/null
	seq -f "$2 %.0f" "$i" >"$T/acked.$2"
}

# A log shipper reads each rotated file once, as soon as it sees the name.
shipper() {
	local file
	mkdir "$T/shipped"
	until [[ -e $T/stop ]]; do
		for file in "$1".*Z; do
			[[ ! -e $file || -e $T/shipped/${file##*/} ]] || cp "$file" "$T/shipped"
		done
		sleep 0.02
	done
}

shipped_whole() {
	local file
	for file in "$T"/shipped/*; do cmp "$file" "$1/${file##*/}" || return; done
}

for acks in all close 1; do
	rm -rf "$T/stop" "$T/shipped" "$T"/acked.*
	partition "p$acks" 1,2,3 rotate.bytes=1KiB acks=$acks
	P=$T/2/p$acks jobs=()
	must install -m 640 -o 7 -g 8 /dev/null "$P/log"
	for n in 1 2 3; do holder "$T/$n/p$acks/log" "h$n" & jobs+=($!); done
	writer "$T/3/p$acks/log" reopener & jobs+=($!)
	shipper "$P/log" & jobs+=($!)
	must within 30 rotated_over "$P/log" 3
	lead "$P" 2
	must within 30 rotated_over "$P/log" $(($(rotated_count "$P/log") + 3))
	must advances reopener
	touch "$T/stop" && wait "${jobs[@]}"

	must append "$T/1/p$acks/.state/config" rotate.bytes=off
	must within 10 grep -rqx "$(tail -n 1 "$T/acked.reopener")" "$P"
	cat "$P"/log.* "$P/log" >"$T/all"
	for name in h1 h2 h3 reopener; do
		check "acks=$acks: $name's lines are there once, in order" intact "$T/all" $name
	done
	check "acks=$acks: no call failed" same "$(cat "$T"/errors.*)" ""
	check "acks=$acks: no line is torn" not grep -vxE '(h[123]|reopener) [0-9]+' "$T/all"
	check "acks=$acks: no rotated file is over rotate.bytes" test "$(largest "$P"/log.*)" -le 1024
	check "acks=$acks: none grew after its name showed" shipped_whole "$P"
	check "acks=$acks: mode and owner carry over" \
		same "$(stat -c '%a %u %g' "$P"/log* | sort -u)" "640 7 8"
done

rm "$T/stop"
partition crash 1,2,3 rotate.bytes=1KiB
jobs=()
for n in 2 3; do holder "$T/$n/crash/log" "c$n" & jobs+=($!); done
must within 30 rotated_over "$T/2/crash/log" 2
crash 1
check "rotation goes on under the next leader" \
	within 40 rotated_over "$T/2/crash/log" $(($(rotated_count "$T/2/crash/log") + 3))
touch "$T/stop" && wait "${jobs[@]}"
start 1
must within 30 in_sync crash 1,2,3
must append "$T/1/crash/.state/config" rotate.bytes=off
cat "$T"/1/crash/log.* "$T/1/crash/log" >"$T/all"
for n in 2 3; do check "and c$n's lines outlive the old one" intact "$T/all" "c$n"; done

partition timed 1,2,3 rotate.ms=200ms delete.enable=false
must touch "$T/1/timed/empty"
must append "$T/2/timed/log" one
check "rotate.ms rotates a file that has gone quiet" within 10 rotated_over "$T/3/timed/log" 0
check "and no empty one" same "$(find "$T/3/timed" -type f | wc -l)" 3
must append "$T"/2/timed/log.* two
check "a rotated file's name leads to the live file" within 10 rotated_over "$T/3/timed/log" 1
check "and its bytes stay as they were" same "$(grep -h . "$T"/3/timed/log.*)" "$(lines one two)"
must chmod 600 "$T/1/timed/log"
rotated=("$T"/2/timed/log.*)
check "but not past the live file's mode" refused stale "echo three >> ${rotated[0]}"
must append "$T/1/timed/.state/config" retention.ms=100ms
check "retention.ms removes, whatever delete.enable says" within 10 rotated_none "$T/3/timed/log"

# The kernel knows a descriptor only by the file that it opened, whatever has become of that.
partition held 1,2,3 rotate.bytes=10
H=$T/2/held/log
must append "$H" 1234567
exec 4<"$H"
exec 5>>"$H"
exec 6<>"$H"
at_end() { perl -e 'sysseek STDOUT, 0, 2 and syswrite STDOUT, "$ARGV[0]\n" or die "$!\n"' "$1"; }
must eval 'at_end moved >&6'
check "a writer that seeks to the end carries on" eval 'at_end on >&6'
exec 6>&-
must append "$T/1/held/.state/config" retention.bytes=9
must within 10 rotated_none "$H"
check "a reader keeps the size of a file that retention took" same "$(stat -c %s - <&4)" 8
must append "$T/1/held/.state/config" rotate.bytes=off
check "a writer can still reopen its /dev/stdout" eval 'sh -c "echo again >>/dev/stdout" >&5'
check "and all of it is in the live file" holds "$T/3/held/log" "$(lines moved on again)"
must chmod 600 "$H"
check "but not past that file's mode" refused stale 'echo more >>/dev/fd/5'
exec 4<&- 5>&-

partition kept 1,2,3 retention.bytes=3MiB
check "retention without rotation warns" explained 1 'kept.*rotation is off'
check "and so does create" \
	grep -q 'warning.*rotation is off' <(isrfs create "$T/1/warned" --set retention.ms=1d 2>&1)
check "so does retention that one file would overshoot" grep -q 'warning.*twice as much' \
	<(isrfs create "$T/1/tight" --set rotate.bytes=1GiB --set retention.bytes=1GiB 2>&1)
must append "$T/1/kept/small" old
must append "$T/1/kept/.state/config" rotate.bytes=1MiB
must gives ok append 1 "$T/2/kept/log"
must sh -c "seq 1500000 >> $T/2/kept/log"
held_under() { (($(cat "$(data_dir "$1")"/partitions/kept*/*.data | wc -c) <= $2)); }
for n in 1 2 3; do
	check "node $n's disk comes within a file of retention.bytes" within 20 held_under "$n" $((4 * 2 ** 20))
done
check "and never below it" not held_under 1 $((3 * 2 ** 20 - 1))
check "a descriptor outlives the file that it opened" gives ok write 1 '1500001|'
check "and can still sync" gives ok fsync 1
must append "$T/1/kept/.state/config" rotate.bytes=off
cat "$T"/3/kept/log.* "$T/3/kept/log" >"$T/all"
check "what is kept is the newest, with no gap" cmp "$T/all" <(seq "$(head -n 1 "$T/all")" 1500001)
check "and no less than need be" test "$(wc -c <"$T/all")" -gt $((3 * 2 ** 20 - 16))
check "a live file stays" holds "$T/3/kept/small" old

must rm "$T/1/kept/log"
check "rm of the live file ends its writers" gives ESTALE write 1 'lost|'
check "and leaves the rotated files" rotated_over "$T/3/kept/log" 0
finish
