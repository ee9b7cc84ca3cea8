#!/bin/bash
# Every way of copying gives the true bytes or fails: on the leader (1), a follower (2) and a node
# without a replica (3).
# shellcheck disable=SC2317
. "$(dirname "$0")/lib.sh"
. "$(dirname "$0")/watch.sh"
set -o pipefail
cluster 3
partition p 1,2 acks=close rotate.bytes=64KiB
partition q 1,2
A=$T/1/p B=$T/2/p C=$T/3/p

# copied CALL FILE WANTED
copied() {
	if [[ $1 == splice ]]; then read_call "$1" "$2" | cat; else read_call "$1" "$2"; fi >"$T/copy" &&
		cmp "$T/copy" "$3"
}
copied_or_refused() { copied "$@" || same "status $?" "status 3"; }
sized() { same "$(stat -c %s "$1")" "$(wc -c <"$2")"; }
sized_as_all() { same "$(stat -c %s - <&"$1")" "$(wc -c <"$T/all")"; }

### A file's .from

seq 50000 >"$T/all"
must append "$A/other" first
must dd if=<(head -n 30000 "$T/all") of="$A/f" bs=8k oflag=append conv=notrunc status=none
later=$(($(now_ms) + 1))
must within 5 eval "((\$(now_ms) > $later))"
must append "$A/other" second
must dd if=<(tail -n 20000 "$T/all") of="$A/f" bs=8k oflag=append conv=notrunc status=none
tail -n +20000 "$T/all" >"$T/by-offset"
tail -n 20000 "$T/all" >"$T/by-time"
rotated=("$A"/f.*)
check "the file is in several pieces" test "${#rotated[@]}" -gt 2

for n in 1 2 3; do
	for from in start:all 20000:by-offset "@${later%???}.${later: -3}:by-time"; do
		file=$T/$n/p/.from/${from%:*}/f want=$T/${from#*:}
		check "node $n, ${from#*:}: its size" sized "$file" "$want"
		for call in sendfile splice map backwards; do
			check "node $n, ${from#*:}: $call" copied $call "$file" "$want"
		done
	done
	check "node $n: nothing lies after the end" sized "$T/$n/p/.from/end/f" /dev/null
	check "node $n: or after the file's last record" sized "$T/$n/p/.from/40000/other" /dev/null
	check "node $n: a rotated file alone" copied backwards "$T/$n/p/.from/0/${rotated[1]##*/}" "${rotated[1]}"
done
R=$C/.from/start/f
check "copy_file_range" copied_or_refused copy_file_range "$R" "$T/all"
check "cp" eval "cp $R $T/cp && cmp $T/cp $T/all"
check "tar" cmp <(tar -C "${R%/f}" -c f | tar -xO) "$T/all"
check "tac" cmp <(tac "$R") <(tac "$T/all")
check "tail" same "$(tail -n 1 "$R")" 50000

exec {early}<"$R"
must append "$A/f" 50001
must append "$A/other" third
check "a later open sees more" same "$(tail -n 1 "$R")" 50001
check "also where there was nothing" holds "$C/.from/40000/other" third
check "an earlier one keeps its size" same "$(wc -c <&"$early")" "$(wc -c <"$T/all")"
check "and its bytes" copied sendfile "/dev/fd/$early" "$T/all"
must rm "${rotated[1]}"
check "or says that some were removed" refused stale "cat /dev/fd/$early >/dev/null"
exec {early}<&-
check "a later one leaves those out" copied backwards "$R" <(cat "$C"/f.* "$C/f")

### Virtual files

for file in "$C"/.state/* "$T"/3/.cluster/{node,nodes,config,errors,metrics}; do
	exec {fd}<"$file"
	cat "/dev/fd/$fd" >"$T/text"
	check "${file#"$T"/3/} has its size" same "$(stat -c %s - <&"$fd")" "$(wc -c <"$T/text")"
	check "and is copied whole" copied sendfile "/dev/fd/$fd" "$T/text"
	exec {fd}<&-
done

identity() { stat -c '%i %y' "$B/.state/config"; }
cat "$B/.state/config" >"$T/before"
was=$(identity)
check "a virtual file keeps its inode and mtime" same "$(identity)" "$was"
exec {early}<"$B/.state/config"
must append "$B/.state/config" rotate.bytes=1000000
cat "$B/.state/config" >"$T/after"
check "until its text changes" test "$(identity)" != "$was"
check "a later open has the new text" copied map "$B/.state/config" "$T/after"
check "and an earlier one the old" copied backwards "/dev/fd/$early" "$T/before"
exec {early}<&-

touch "$T/bound"
must mount --bind "$B/.state/config" "$T/bound"
must quietly cat "$T/bound"
must append "$B/.state/config" rotate.bytes=2MiB
check "a bind mount of one stays current" within 5 cmp "$T/bound" "$B/.state/config"
must umount "$T/bound"

### Streams without a size

cat "$C/.from/start/.all" >"$T/labelled"
for call in sendfile splice copy_file_range; do
	check ".all is whole or refused: $call" copied_or_refused $call "$C/.from/start/.all" "$T/labelled"
done
check "it shows no size" same "$(stat -c %s "$C/.from/start/.all" "$C/.follow/start/f" | xargs)" "0 0"
timeout 1 read_call sendfile "$C/.follow/start/f" >"$T/copy"
status=$?
check "a copy of .follow never looks complete" test $status = 3 -o $status = 124
for stream in .from/start/.all .follow/start/f; do
	check "tar fails on $stream" refused 'changed as we read' "tar -C $C -cf $T/copy $stream"
done
check "tail reads .all to its end" same "$(tail -n 1 "$C/.from/start/.all")" "$(tail -n 1 "$T/labelled")"
check "tac says that it cannot" refused "illegal seek" "tac $C/.from/start/.all >/dev/null"

### Ordinary files

must cp "$T/all" "$T/1/q/still"
for n in 1 3; do
	for call in sendfile splice map; do
		check "node $n: a file just written: $call" copied $call "$T/$n/q/still" "$T/all"
	done
done

must append "$T/1/q/.state/config" acks=close
must cp "$T/all" "$T/1/q/live"
until [[ -e $T/stop ]]; do echo "one line of a log that is growing"; done >>"$T/1/q/live" &
must within 20 grep -q growing "$T/1/q/live"
check "sendfile shows no NUL in a growing file" eval "read_call tails $T/1/q/live | tr -cd '\0' | cmp - /dev/null"

# A write or an inotify event during an fstat() makes the kernel ignore the size that it shows. It
# then faults a mapping of that size without asking the node. So the writer holds still here, with
# the file open: see "sendfile" in docs/reference/system-calls.md.
must kill -STOP $!
must within 20 frozen $!
must within 20 cmp "$T/1/q/live" "$T/3/q/live"
for n in 1 3; do
	check "node $n: it can be mapped" eval "read_call map $T/$n/q/live >$T/copy && prefix $T/copy $T/$n/q/live"
done
must kill -CONT $!
touch "$T/stop"
wait $!

# begin_copy FILE: a sendfile copies the first bytes, and the rest at `end_copy`.
begin_copy() {
	rm -f "$T/copy" "$T/go"
	within 60 test -e "$T/go" | read_call paused "$1" >"$T/copy" &
	copier=$!
	must within 30 test -s "$T/copy"
}
end_copy() { touch "$T/go" && wait "$copier"; }
whole_so_far() { prefix "$T/all" "$T/copy" && prefix "$T/copy" "$1"; }

for n in 1 3; do
	rm "$T/stop"
	file=$T/3/q/busy$n
	must cp "$T/all" "$file"
	begin_copy "$file"
	until [[ -e $T/stop ]]; do echo growing && sleep 0.02; done >>"$T/$n/q/busy$n" &
	grower=$!
	must within 20 grep -q growing "$file"
	check "a copy goes on when node $n begins to write" end_copy
	check "and has committed bytes" whole_so_far "$file"
	touch "$T/stop"
	wait "$grower"
done

# A copy waits to see whether a burst is over, while inotify events and stat() raise the size.
write_bursts() {
	local burst line
	for burst in {1..10}; do
		for ((line = 0; line <= burst % 5; line++)); do seq 200 && sleep 0.03; done >>"$1"
		sleep 0.$((25 + RANDOM % 10))
	done
}
# copy_until_stopped FILE: fails at a copy that is neither true nor refused. The last is not refused.
copy_until_stopped() {
	local copy=$T/copy.$BASHPID
	until [[ -e $T/stop ]]; do
		if read_call sendfile "$1" >"$copy"; then prefix "$copy" "$1" || return; fi
		sleep 0.02
	done 2>/dev/null
	within 10 copied_whole "$1" "$copy"
}
copied_whole() { read_call sendfile "$1" >"$2" && cmp "$2" "$1"; }
all_succeed() {
	local job
	for job; do wait "$job" || return; done
}

rm "$T/stop"
growers=() copiers=()
for file in q/bursts{1..8}; do
	must append "$T/1/$file" first
	write_bursts "$T/1/$file" &
	growers+=($!)
	for _ in 1 2; do
		copy_until_stopped "$T/2/$file" &
		copiers+=($!)
	done
done
must all_succeed "${growers[@]}"
touch "$T/stop"
check "no copy is wrong while another node writes in bursts" all_succeed "${copiers[@]}"

# The events that are raised late here were queued when the file was empty.
for n in 2 3; do
	watch gone$n "$T/$n/q" delete
	stop_inotify_process $n
	must cp "$T/all" "$T/1/q/gone$n"
	exec {fd}<"$T/$n/q/gone$n"
	must rm "$T/1/q/gone$n"
	must kill -CONT "$helper"
	must within 30 grep "DELETE gone$n" "$T/events.gone$n"
	check "node $n: late events leave the kernel a removed file's size" \
		same "$(stat -L --cached=always -c %s /dev/fd/$fd)" "$(wc -c <"$T/all")"
	check "node $n: and fstat shows it" sized_as_all "$fd"
	exec {fd}<&-
done
finish
