#!/bin/bash
# Changes of names on another host raise the inotify events that they would on a disk.
. "$(dirname "$0")/lib.sh"
. "$(dirname "$0")/watch.sh"
on_hosts 3
cluster 3
partition p 1,2
names=create,move,delete
marks=0

# told NAME DIRECTORY EVENT...: these are the events since the last call, with the times of
# rotations left out. A directory is made or a file touched there to show that all are in.
told() {
	local mark=mark$((++marks)) got
	if [[ $2 == "$T/1" ]]; then mkdir "$2/$mark"; else : >>"$2/$mark"; fi
	within 30 grep -q "^CREATE.* $mark$" "$T/events.$1" || return
	got=$(grep -v ' mark[0-9]*$' "$T/events.$1" | sed -E 's/\.[0-9T.]{19}Z$/.TIME/')
	: >"$T/events.$1"
	diff <(echo "$got") <(lines "${@:3}")
}

# heard NAME EVENT...: a watch on one inode has had just these.
heard() { within 30 holds "$T/events.$1" "$(printf '%s \n' "${@:2}")"; }

for n in 1 2 3; do watch $n "$T/$n/p" $names; done
must touch "$T"/1/p/{a,c}
watch a "$T/2/p/a" move_self,delete_self
watch c "$T/2/p/c" move_self,delete_self
must mv "$T/1/p/a" "$T/1/p/b"
must mv "$T/1/p/b" "$T/1/p/c"
check "a file that a rename replaces hears of its end" heard c DELETE_SELF
must rm "$T/1/p/c"
story=('CREATE a' 'CREATE c' 'MOVED_FROM a' 'MOVED_TO b' 'MOVED_FROM b' 'MOVED_TO c' 'DELETE c')
check "a replica hears of each change" told 2 "$T/1/p" "${story[@]}"
check "so does a node without one" told 3 "$T/1/p" "${story[@]}"
check "the mount that made them hears each once" told 1 "$T/2/p" "${story[@]}"
check "a watch on the file follows it" heard a MOVE_SELF MOVE_SELF DELETE_SELF

for n in 1 2; do watch root$n "$T/$n" $names; done
must mkdir "$T/1/q"
watch q "$T/2/q" delete_self
must rmdir "$T/1/q"
partition r 1,2
story=('CREATE,ISDIR q' 'DELETE,ISDIR q' 'CREATE,ISDIR r')
check "partitions come and go" told root2 "$T/1" "${story[@]}"
check "once on their own mount, by mkdir or isrfs create" told root1 "$T/1" "${story[@]}"
check "a watch on the partition hears of its end" heard q DELETE_SELF

for n in 2 3; do watch order$n "$T/$n/r" $names,modify; done
must test -z "$(ls "$T/3/r")"
must append "$T/1/r/log" line
must mv "$T/1/r/log" "$T/1/r/old"
must rm "$T/1/r/old"
in_order() { same "$(uniq "$T/events.$1" | grep -vx 'MODIFY old' | paste -sd,)" "$2"; }
for n in 2 3; do
	check "an append is told between its file's creation and renaming, on node $n" within 30 \
		in_order order$n 'CREATE log,MODIFY log,MOVED_FROM log,MOVED_TO old,DELETE old'
done

partition turn 1,2 rotate.bytes=6 retention.bytes=6
must touch "$T/1/turn/log"
for n in 1 2 3; do watch turn$n "$T/$n/turn" $names; done
rotated() { grep -c '^CREATE log$' "$T/events.turn3" | grep -x "$1"; }
for i in 1 2; do must append "$T/1/turn/log" "line $i" && must within 30 rotated $i; done
must within 30 grep DELETE "$T/events.turn3"
story=('MOVED_FROM log' 'MOVED_TO log.TIME' 'CREATE log')
for n in 1 2 3; do
	check "rotation and retention are heard on node $n" \
		told turn$n "$T/1/turn" "${story[@]}" "${story[@]}" 'DELETE log.TIME'
done

# While the events are behind, what the helper is shown must reach nobody else.
must append "$T/1/p/x" first
must told 2 "$T/1/p" 'CREATE x'
stop_inotify_process 2
must mv "$T/1/p/x" "$T/1/p/y"
must rm "$T/1/p/y"
must append "$T/2/p/y" second
must rmdir "$T/1/r"
must mkdir "$T/1/r"
must append "$T/2/r/kept" third
check "names are fresh while their events wait" not test -e "$T/2/p/x"
must kill -CONT "$helper"
check "a change that overtakes its name's events is told again" told 2 "$T/1/p" \
	'CREATE y' 'MOVED_FROM x' 'MOVED_TO y' 'DELETE y' 'CREATE y'
check "a partition goes before its namesake comes" told root2 "$T/1" \
	'CREATE,ISDIR turn' 'DELETE,ISDIR r' 'CREATE,ISDIR r'
check "the late events remove nothing" holds "$T/2/p/y" second
check "and leave the new partition whole" append "$T/2/r/more" fourth

must told 3 "$T/1/p" 'CREATE x' 'MOVED_FROM x' 'MOVED_TO y' 'DELETE y' 'CREATE y'
partition many 1,2 flush.ms=1000
watch many "$T/3/many" create,modify
cut_off 3
must within 30 grep -iw down "$T/1/.cluster/nodes"
must mv "$T/1/p/y" "$T/1/p/z"
for i in {1..150}; do must append "$T/1/many/$i" line; done
reconnect 3
check "a node tells what it missed in an outage" told 3 "$T/1/p" 'MOVED_FROM y' 'MOVED_TO z'
all_heard() { same "$(sort -u "$T/events.many" | wc -l)" 300; }
check "however many files were made and grew" within 30 all_heard

# An rm holds its directory's lock while it waits for a writer, which waits for a frozen replica.
partition stuck 1,2 min.insync.replicas=2 delivery.timeout.ms=120000
partition healthy 1,3
must append "$T/1/stuck/f" first
for name in stuck healthy; do watch $name "$T/1/$name" create; done
freeze 2
in_background write append "$T/1/stuck/f" second
must within 30 holds "$T/1/stuck/.state/leo" 2
rm "$T/1/stuck/f" &
must within 30 grep '^State:.D' /proc/$!/status
must touch "$T/3/stuck/late" "$T/3/healthy/new"
check "a locked partition holds up no other's events" within 20 holds "$T/events.healthy" 'CREATE new'
check "while its writer still waits" waiting write
thaw 2
check "and its own follow" within 60 holds "$T/events.stuck" 'CREATE late'
finish
