#!/bin/bash
# A node is killed $KILLS times at random moments, and started again, while programs write and read
# through its mount. No call fails, and no line is lost, doubled or torn.
KILLS=${KILLS:-8}
export LIMIT=$((${LIMIT:-400} + 5 * KILLS))
. "$(dirname "$0")/lib.sh"
cluster 3 --set mount.hold.ms=5min
partition led 1,2,3 leader.return.ms=1
partition queued 1,2,3 acks=close
partition remote 1,3
must quietly isrfs reassign "$T/1/led" --replicas 2,1,3

files=({led,queued,remote}/{pieces,reopen} led/plain queued/{plain,blocks} led/blocks)
declare -A writer_of
for file in "${files[@]}"; do
	must touch "$T/2/$file"
	steady_writer "$T/2/$file" "${file#*/}" "$T/stop" >"$T/said.${file/\//.}" 2>&1 &
	writer_of[$file]=$!
done
for file in "${files[@]}"; do must within 30 test -s "$T/1/$file"; done

# Each of these reads uses names that only this mount knows.
until [[ -e $T/stop ]]; do
	cat "$T/2/.cluster/node" "$T/2/led/.from/end/reopen" && ls "$T/2/led" && sleep 0.02 || exit
done >/dev/null 2>"$T/said.reader" &
reader=$!

cat "$T/2/led/.follow/start/pieces" >"$T/followed" &
follower=$!
must within 30 test -s "$T/followed"

all_run() {
	local each
	for each in "${writer_of[@]}" $reader; do ! gone "$each" || return; done
}

# The loop waits in calls to the mount, and starts no program but the node: under emulation, polling
# would cost more than the restarts do.
must mkfifo "$T/silent"
pause_up_to() {
	local seconds
	printf -v seconds '0.%03d' $((RANDOM % $1 + 1))
	read -rt "$seconds" <>"$T/silent"
}
kill_and_launch() {
	kill -KILL "${pid[2]}" && wait "${pid[2]}"
	same "status $?" 'status 137' && launch 2
} 2>/dev/null
answers_again() { read -r <"$T/2/.cluster/node"; }
commits_again() { append "$T/2/led/kills" "$kill"; }

# Some kills come while the node starts, hands over or joins, and the others while it serves.
for ((kill = 1; kill <= KILLS; kill++)); do
	if ((RANDOM % 8 == 0)); then
		must kill -USR2 "${pid[2]}"
		pause_up_to 60
	fi
	must kill_and_launch
	if ((RANDOM % 4 == 0 && kill < KILLS)); then
		pause_up_to 60
		must kill_and_launch
		kill=$((kill + 1))
	fi
	must answers_again
	((RANDOM % 3 == 0)) || must commits_again
	pause_up_to 500
	all_run || { echo "      a program has ended after $kill kills" && break; }
	((kill % 50)) || echo "      $kill kills"
done

check "the mount is the first one still" same "$(grep -c ': mounted' "$T/log.2")" 1
touch "$T/stop"
check "no call of the reader failed" wait $reader
cat "$T/said.reader"
for file in "${files[@]}"; do
	said=$T/said.${file/\//.}
	check "$file: no call failed" wait "${writer_of[$file]}"
	echo "      lines, and the longest call in ms: $(<"$said")"
	check "$file: each line is there once" cmp "$T/1/$file" <(seq "$(cut -d ' ' -f 1 "$said")")
done
check "a follower got each line once" within 60 cmp "$T/followed" "$T/1/led/pieces"
kill $follower
check "nothing went to lost+found" same "$(find "$T/c/2/lost+found" -type f 2>/dev/null)" ''
finish
