#!/bin/bash
# Users who take all that they can leave enough for other users, and for root.
. "$(dirname "$0")/lib.sh"
ulimit -n "$(ulimit -Hn)"
cluster 1 --set flush.ms=1000
partition p 1
must chmod 755 "$T" && must chmod 777 "$T/1/p"
must cp "$(command -v hoard)" "$(command -v isrfs)" "$T"
must append "$T/1/p/f" one && must chmod 666 "$T/1/p/f"

as() { setpriv --reuid "$1" --regid "$1" --clear-groups "${@:2}"; }

# takes UID KIND PATH PATTERN: what helpers/hoard.c prints. The user holds it until `give_back`.
hoarders=()
takes() {
	rm -f "$T/taken"
	setpriv --reuid "$1" --regid "$1" --clear-groups "$T/hoard" "$2" "$3" >"$T/taken" &
	hoarders+=($!)
	within 120 test -s "$T/taken" && { grep -qx "$4" "$T/taken" || holds "$T/taken" "$4"; }
}

give_back() {
	kill "${hoarders[@]}"
	wait "${hoarders[@]}" 2>/dev/null
	hoarders=()
}

# works UID: the user can write a line in two parts, lock the file, and read its stream.
works() {
	# shellcheck disable=SC2016
	as "$1" sh -c '{ printf a && echo b; } >>"$1/f" && flock -s "$1/f" true &&
		grep -qx ab "$1/.from/start/f" && ls "$1" >/dev/null' sh "$T/1/p"
}

others_work() { works 0 && works 999; }

partition quiet 1
must append "$T/1/quiet/f" one
for _ in {1..300}; do : >"$T/1/p/f"; done 2>/dev/null
{ : >"$T/1/quiet/f"; } 2>/dev/null
check "an error that is repeated leaves room in the log for another" within 10 grep -q 'warning: quiet/f' "$T/log.1"

check "one user gets half of the room for unfinished lines" takes 1001 lines "$T/1/p/f" "128 ENOBUFS"
check "a second gets a sixth" takes 1002 lines "$T/1/p/f" "42 ENOBUFS"
check "a third an eighteenth" takes 1003 lines "$T/1/p/f" "14 ENOBUFS"
check "the refusal names the user" explained 1 'ENOBUFS.user 1003 has a full share of the bytes of unfinished'
check "others go on" others_work
give_back

yes "$(printf %099d 0)" | head -c 3000000 | dd bs=1000000 iflag=fullblock of="$T/1/p/f" oflag=append conv=notrunc status=none
exec {early}<"$T/1/p/.from/start/.all"
must dd bs=1000 count=1 status=none of="$T/first" <&$early
check "streams that do not fit in memory are read all the same" takes 0 streams "$T/1/p/.follow" "400 ok"
check "and one that had to make room goes on where it was" \
	cmp <(cat "$T/first" - <&$early) "$T/1/p/.from/start/.all"
exec {early}<&-
give_back

for user in 1001 1002; do
	check "user $user locks 16,384 ranges" takes $user ranges "$T/1/p/f" "16384 ENOLCK"
done
check "a third gets fewer" takes 1003 ranges "$T/1/p/f" "10922 ENOLCK"
check "others go on" others_work
give_back

check "one user gets half of a partition's cursors" takes 1001 cursors "$T/1/p/f" "500 ENOSPC"
check "a second gets a sixth" takes 1002 cursors "$T/1/p/f" "166 ENOSPC"
check "a third can consume" quietly as 999 "$T/isrfs" consume "$T/1/p/f" --cursor third
check "texts of virtual files meet a limit" takes 1001 descriptors "$T/1/p/.state/cursors" "[0-9]* ENOMEM"
check "but not for others" quietly as 999 cat "$T/1/p/.state/cursors"
give_back

check "one user gets half of the descriptors" takes 1001 descriptors "$T/1" "65535 ENFILE"
check "and then creates nothing" not as 1001 sh -c ": >$T/1/p/new 2>/dev/null" 2>/dev/null
check "so there is no such file" not test -e "$T/1/p/new"
check "others go on" others_work
give_back
check "what is closed can be opened again" within 30 works 1001

lines 6.18 "$(uname -r)" | sort -CV || skip "before Linux 6.18, only the kernel limits names"
check "names that a user pins meet a limit" takes 1001 starts "$T/1/p/.from" "6[45]... ENOMEM"
check "others go on" others_work
give_back
check "the kernel is made to forget them once they are unused" within 30 works 1001
finish
