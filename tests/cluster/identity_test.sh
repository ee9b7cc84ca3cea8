#!/bin/bash
# A node that starts from an old copy, a second copy or a wrong directory exits with the remedy.
. "$(dirname "$0")/lib.sh"
cluster 3
partition p 1,2,3
must append "$T/1/p/f" old

# mount_fails PATTERN NODEDIR [--set KEY=VALUE]...
mount_fails() { refused "$1" "isrfs mount $2 $T/spare -f ${*:3}"; }
must mkdir "$T/spare"

### A second copy, beside the first

freeze 3
must cp -a "$T/c/3" "$T/clone"
thaw 3
must rm -f "$T/clone/isrfs.pid"
must within 30 in_sync p 1,2,3
check "a second copy is refused" mount_fails 'node 3 is refused: it runs already' "$T/clone" --set listen=127.0.0.1:7430
check "the first runs on" append "$T/3/p/f" new
check "and has not had to join again" same "$(grep -c 'joined the cluster' "$T/log.3")" 1

### Wrong directories

stop 3
check "an empty data.dir is refused" mount_fails "wiped" "$T/c/3" --set "data.dir=$T/typo"
check "with a whole command" mount_fails "replace 3 $T/c $T/spare'" "$T/c/3" --set "data.dir=$T/typo"
check "and nothing is written there" same "$(ls -A "$T/typo")" ""
check "so is the data of a copy" mount_fails 'older copy' "$T/c/3" --set "data.dir=$T/clone/data"
for try in 1 2 3; do
	must rm -f "$T/clone/joined"
	check "the copy, which was taken as the node ran, is refused by peers: start $try" \
		mount_fails 'older copy' "$T/clone"
done
check "which say so" explained 1 "node 3 is refused.*older copy.*replace 3 $T/c $T/1'"
check "recover takes no old copy into a live cluster" refused 'old copy' "isrfs recover $T/clone --yes"
start 3
check "the real one rejoins" within 30 in_sync p 1,2,3

### A pause

lead "$T/1/p" 3
must mkfifo "$T/go"
in_background read bash -c "exec 3<$T/3/p/f && : >$T/opened && read -r <$T/go && cat <&3" >"$T/read"
must within 10 test -e "$T/opened"
freeze 3
must within 30 append "$T/1/p/f" paused
must append "$T/1/p/g" paused
must within 30 holds "$T/1/p/.state/isr" 1,2
echo >"$T/go"
in_background size stat -c %s "$T/3/p/f" >"$T/size"
in_background stream cat "$T/3/p/.from/start/f" >"$T/stream"
in_background name cat "$T/3/p/g" >"$T/name"
thaw 3
for each in read size stream name; do must within 30 ended $each 0; done
check "a leader that resumes serves no stale read" cmp "$T/read" "$T/1/p/f"
check "nor size" holds "$T/size" "$(stat -c %s "$T/1/p/f")"
check "nor stream" cmp "$T/stream" "$T/1/p/f"
check "nor name" holds "$T/name" paused

### A second copy of a quiet node, which lacks nothing until it shows itself

# recorded N: a moment has passed in which node N's storage version has not risen.
recorded() { cp "$T/c/$1/joined" "$T/seen" && sleep 0.7 && cmp "$T/c/$1/joined" "$T/seen"; }
must within 30 in_sync p 1,2,3
must within 30 recorded 2
must cp -a "$T/c/2" "$T/twin"
check "it is refused" mount_fails 'runs already' "$T/twin" --set listen=127.0.0.1:7430
crash 2
check "also once the first is down" mount_fails 'older copy' "$T/twin" --set listen=127.0.0.1:7430
start 2

### A backup, once all is lost

must within 30 in_sync p 1,2,3
stop 1 && must cp -a "$(data_dir 1)" "$T/backup" && start 1
must within 30 append "$T/1/p/f" later
for n in 1 2 3; do stop $n; done
must rm -r "$(data_dir 1)"
must mv "$T/backup" "$(data_dir 1)"
check "a restored data.dir is refused with no peer up" mount_fails 'older copy' "$T/c/1"
check "recover accepts it" quietly isrfs recover "$T/c/1" --yes
start 1
check "and it runs" within 30 holds "$T/1/p/f" "$(cat "$T/read")"

### A new node in the directory of an old one

must quietly isrfs node add "$T/c" "$(address 4)" "$T/1"
must cp "$T/c/2/joined" "$T/c/4"
start 4
check "it is not taken for that one, wiped" within 30 holds "$T/4/p/f" "$(cat "$T/read")"
finish
