#!/bin/bash
# isrfs backup and restore: what comes back, what is refused, and how a restore is resumed.
. "$(dirname "$0")/lib.sh"
. "$(dirname "$0")/mirrors.sh"
cluster 3
second_site 7
P=$T/1/jobs
unhealthy() { isrfs health "$T/$1" | grep -q "unfinished restore.*: $2\$"; }

partition jobs 1,2,3 rotate.bytes=30 retention.bytes=60 acks=all
for i in {1..20}; do must append "$T/$((i % 3 + 1))/jobs/queue" "charge $i"; done
must within 30 grep -q 'expire jobs/' "$T/1/.cluster/history"
must append "$P/.state/config" retention.bytes=off rotate.bytes=10KiB
must quietly isrfs consume "$P/queue" --cursor workers
must append "$P/gone" one two
must append "$P/queue" 'charge 21' 'charge 22'
must quietly isrfs consume "$P/gone" --cursor unlucky
must append "$P/gone" three
must rm "$P/gone"
must mv "$P/queue" "$P/queue.1"
must append "$P/queue" 'charge 23'
printf 'a\0b\nc' >>"$P/"$'odd\nname'
must touch -d 2001-02-03 "$P/empty"
must chown 100:101 "$P/empty"
must chmod 1775 "$P"
must within 30 grep -qx 'workers 20 6' "$T/2/jobs/.state/cursors"

must eval "isrfs backup $T/2/jobs >$T/archive"
check "a restore in another cluster is silent" same "$(isrfs restore "$T/7/jobs" <"$T/archive" 2>&1)" ''
check "and has all that the source has" within 30 alike "$P" "$T/7/jobs"
check "running it again does no harm" isrfs restore "$T/7/jobs" <"$T/archive"
check "the history has it" same "$(grep -oP '\t\K(restore|finish restoring) jobs' "$T/7/.cluster/history")" \
	"$(lines 'restore jobs' 'finish restoring jobs')"
check "a consumer gets what was waiting, across a rename" \
	same "$(isrfs consume "$T/7/jobs/queue" --cursor workers)" "$(lines 'charge 2'{1,2,3})"
check "and one that had lost a record still hears of it" grep -q 'rm took the records' <(isrfs consume "$T/7/jobs/gone" --cursor unlucky 2>&1)
must append "$T/7/jobs/queue" 'charge 24'
check "writers go on at the next offset" same "$(cut -f 1,3 "$T/7/jobs/.from/28/.all")" $'28\tcharge 24'
check "and then no archive is added to it" refused 'restored already' "isrfs restore $T/7/jobs <$T/archive"
check "nor to any partition that holds something" refused 'holds something else' "isrfs restore $P <$T/archive"

partition tidy 1,2,3
must touch "$T/1/tidy/queue"
must isrfs consume "$T/1/tidy/queue" --cursor workers
must eval "append $T/1/tidy/other one two && rm $T/1/tidy/{queue,other} && append $T/1/tidy/queue three"
must eval "isrfs backup $T/1/tidy | isrfs restore $T/7/tidy"
check "a cursor that lost nothing hears of no other file's removal" \
	same "$(isrfs consume "$T/7/tidy/queue" --cursor workers 2>&1)" three

must isrfs restore "$T/3/again" <"$T/archive"
crash 2
start 2
must within 30 in_sync again 1,2,3
check "a copy with removed records is whole after a crash" within 30 alike "$P" "$T/2/again"
check "and its replicas agree" quietly isrfs verify "$T/2/again"

must chmod 600 "$P/queue.1"
check "a user who cannot read one file gets no backup" refused 'may not read queue.1' \
	"setpriv --reuid 100 isrfs backup $P >$T/partial"
check "and not a byte" test ! -s "$T/partial"
must chmod 644 "$P/queue.1"
check "one who can read all does" eval "as_other isrfs backup $P >$T/of-other"
check "but may not restore" refused 'as root' "setpriv --reuid 100 isrfs restore $T/1/mine <$T/archive"
check "a terminal shows progress" grep -q 'offset .* of 28' <(script -qec "isrfs backup $P >/dev/null" /dev/null)
must mkdir "$T/readable"
must mount --bind -o ro "$T/2" "$T/readable"
check "a read-only mount is enough for a backup" eval "isrfs backup $T/readable/jobs >/dev/null"
must umount "$T/readable"
check "a full disk fails a backup" refused 'No space' "isrfs backup $P >/dev/full"

partition big 1,2,3 rotate.bytes=1MiB delete.enable=false
must eval "seq 500000 >>$T/1/big/f"
writer "$T/1/big/g" w &
load=$!
must advances w
must eval "isrfs backup $T/3/big >$T/early"
must advances w
must touch "$T/stop"
wait $load
must eval "isrfs backup $T/3/big >$T/archive"
must isrfs restore "$T/7/early" <"$T/early"
cat "$T/7/early/.from/start/.all" >"$T/part"
check "a backup beside a writer has the records up to one moment" prefix "$T/part" "$T/1/big/.from/start/.all"
must cp "$T/archive" "$T/damaged"
must flip_at "$T/damaged" 2000000

check "something else is no archive" refused 'not an archive' "seq 100 | isrfs restore $T/7/r"
check "nor is nothing" refused short "isrfs restore $T/7/r </dev/null"
check "a later version is named" refused 'version 2' "printf 'isrfs archive\n\2' | isrfs restore $T/7/r"
check "and none of these makes a partition" test ! -e "$T/7/r"
check "damage is refused" refused damaged "isrfs restore $T/7/r <$T/damaged"
check "so is a short archive" refused short "head -c -1 $T/archive | isrfs restore $T/7/r"
check "and one with more after it" refused 'more follows' "cat $T/archive $T/archive | isrfs restore $T/7/r"
check "health names the partition" unhealthy 7 r
check "which refuses writers" refused 'not permitted' "echo x >>$T/7/r/f"
check "and new files" refused 'not permitted' "touch $T/7/r/new"
check "and new cursors" refused unfinished "isrfs consume $T/7/r/f --cursor early"
check "and backups" refused unfinished "isrfs backup $T/7/r >/dev/null"
check "and a release" refused unfinished "isrfs mirror --release $T/7/r"
check "and another partition's archive" refused 'another partition' "isrfs restore $T/7/r <$T/of-other"
check "and an earlier one" refused 'more than this archive' "isrfs restore $T/7/r <$T/early"
check "a restore resumes" isrfs restore "$T/7/r" <"$T/archive"
check "with each record once" within 30 alike "$T/1/big" "$T/7/r"
check "and health is content" not unhealthy 7 r

must refused short "head -c 2000000 $T/archive | isrfs restore $T/7/spoiled"
must rm "$T/7/spoiled/g"
check "one that lacks a file cannot resume" refused 'files were removed' "isrfs restore $T/7/spoiled <$T/archive"
check "but can be removed, whatever the archive's settings" rm -r "$T/7/spoiled"

# The pipe holds the restore halfway, while the target's leader dies.
partition chosen 1,2,3
must mkfifo "$T/pipe"
in_background restore eval "isrfs restore $T/2/chosen <$T/pipe"
exec 5>"$T/pipe"
head -c 2000000 "$T/archive" >&5
crash 1
tail -c +2000001 "$T/archive" >&5
exec 5>&-
check "a restore outlasts the target's leader" within 60 ended restore 0
check "with each record once" within 30 alike "$T/2/big" "$T/3/chosen"
start 1

# The pipe holds the backup in its first file, while a later one is removed.
must append "$T/2/big/.state/config" delete.enable=true
in_background backup eval "isrfs backup $T/2/big >$T/pipe"
exec 5<"$T/pipe"
dd bs=1 count=1 status=none <&5 >"$T/archive"
must rm "$T/2/big/g"
must append "$T/2/big/later" later
cat <&5 >>"$T/archive"
exec 5<&-
must within 30 ended backup 0
must refused short "head -c -1 $T/archive | isrfs restore $T/7/moved"
must isrfs restore "$T/7/moved" <"$T/archive"
check "a backup that loses a file goes on to a later moment" within 30 alike "$T/2/big" "$T/7/moved"

partition old 1,2,3 rotate.bytes=1 retention.ms=1h
for line in one two; do must append "$T/1/old/f" $line; done
must eval "isrfs backup $T/1/old >$T/archive"
must isrfs restore "$T/7/young" <"$T/archive"
check "retention that would remove nothing is kept" grep -qx retention.ms=3600000 "$T/7/young/.state/config"
check "a recorded archive, whose files are past their retention, is restored" \
	isrfs restore "$T/7/old" <"$(dirname "$0")/releases/2.0.0.archive" 2>"$T/said"
check "without retention" grep -qx retention.ms=off "$T/7/old/.state/config"
check "and says so" grep -q 'retention is left off.*retention.ms=3600000' "$T/said"
check "and has its records" same "$(jq -c '[.offset, .origin, .line]' "$T/7/old/.from/start/.all.json")" \
	"$(lines '[0,"node 1","one"]' '[1,"client web","two"]' '[3,"node 1","four"]')"
check "and its cursor" same "$(isrfs consume "$T/7/old/f" --cursor reader)" "$(lines two four)"

# A period may end before the backup is taken, and then this tries again.
back_up_before_rotation() {
	rm -rf "$T/1/due" && quietly isrfs create "$T/1/due" --set rotate.ms=3s --set retention.bytes=1000 &&
		seq 1000 >>"$T/1/due/x" && seq 1000 >>"$T/1/due/y" && isrfs backup "$T/1/due" >"$T/archive" &&
		[[ -s $T/1/due/x && -s $T/1/due/y ]]
}
must within 60 back_up_before_rotation
period=$((EPOCHSECONDS / 3))
period_has_ended() { ((EPOCHSECONDS / 3 > period)); }
must within 30 period_has_ended
must eval "isrfs restore $T/7/due <$T/archive 2>$T/said"
check "retention is left off too if a rotation is overdue" grep -q 'retention is left off.*retention.bytes=1000' "$T/said"
must within 30 holds "$T/7/due/x" ''
check "so every record stays" same "$(wc -l <"$T/7/due/.from/start/.all")" 2000
must rm "$T/7/due/x"
check "a restore is not repeated over a change" refused 'restored already' "isrfs restore $T/7/due <$T/archive"
must quietly isrfs create "$T/7/locked" --set retention.lock=true
check "nor made into a locked partition" refused 'has retention.lock' "isrfs restore $T/7/locked <$T/archive"

# A mirror that cannot commit gets its source's new names, and not their records.
partition ahead 1,3 min.insync.replicas=2
must mkdir "$T/7/ahead"
must append "$T/7/ahead/queue" one
must quietly isrfs consume "$T/7/ahead/queue" --cursor workers
must quietly isrfs mirror "$T/7/ahead" "$T/1/ahead"
must eval "cd $T/7/ahead && mv queue queue.2 && echo two >>queue && mv queue queue.1 && echo three >>queue && cd /"
stop 3
must within 30 holds "$T/1/ahead/.state/isr" 1
isrfs mirror "$T/7/ahead" "$T/1/ahead" --follow 2>/dev/null &
mirror=$!
must within 30 test -e "$T/1/ahead/queue.1"
kill -KILL $mirror
in_background waiting eval "isrfs backup $T/1/ahead >$T/archive"
start 3
must quietly isrfs mirror "$T/7/ahead" "$T/1/ahead"
must within 60 ended waiting 0
must isrfs restore "$T/7/caught-up" <"$T/archive"
check "a backup of a mirror waits until its records have caught up with its names" within 30 alike "$T/7/ahead" "$T/7/caught-up"
finish
