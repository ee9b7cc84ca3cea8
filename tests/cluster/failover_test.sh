#!/bin/bash
# Leaders are killed, frozen and stopped under load: writers see a pause, and lose nothing.
. "$(dirname "$0")/lib.sh"
cluster 3
partition p 1,2,3
partition queue 1,2,3 acks=close

# One descriptor under acks=close, whose queue must outlive the leader.
stream() {
	local i
	for ((i = 0; ; i += 100)); do
		seq $((i + 1)) $((i + 100)) && sleep 0.01
		[[ ! -e $T/stop ]] || break
	done | tee "$T/streamed" | cat >>"$1"
}

# survives FAULT REMEDY VICTIM
survives() {
	local other=$(($3 % 3 + 1)) third=$((($3 + 1) % 3 + 1)) n epoch writers=()
	for name in p queue; do lead "$T/$other/$name" "$3"; done
	epoch=$(<"$T/$other/p/.state/leader-epoch")
	rm -f "$T/stop"
	in_background "stream-$1" stream "$T/$other/queue/$1"
	for n in $other $third; do
		writer "$T/$n/p/f" "$1$n" &
		writers+=($!)
		must advances "$1$n"
	done

	"$1" "$3"
	check "$1: another node leads" within 30 grep -qx "[$other$third]" "$T/$other/p/.state/leader"
	check "in a new epoch" test "$(<"$T/$other/p/.state/leader-epoch")" -gt "$epoch"
	check "appends go on" advances "$1$other"
	"$2" "$3"
	for name in p queue; do check "the old leader rejoins $name under load" within 40 in_sync $name 1,2,3; done

	touch "$T/stop" && wait "${writers[@]}"
	for n in $other $third; do
		check "the writer on $n saw no error" holds "$T/errors.$1$n" ""
		check "and its lines are there once, in order" intact "$T/$3/p/f" "$1$n"
	done
	check "the acks=close writer saw no error" within 30 ended "stream-$1" 0
	check "and its stream is exact" cmp "$T/streamed" "$T/$3/queue/$1"
}

survives crash start 1
survives freeze thaw 2
survives stop start 3
for n in 1 2; do
	check "replica $n has the same bytes as 3" cmp "$T/$n/p/f" "$T/3/p/f"
	check "and the same epochs" within 10 cmp "$T"/{"$n",3}/p/.state/leader-epoch-cache
done
finish
