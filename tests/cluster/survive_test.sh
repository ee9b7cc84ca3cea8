#!/bin/bash
# What descriptors hold outlives their node: through a crash, SIGUSR1, and an upgrade by SIGUSR2.
. "$(dirname "$0")/lib.sh"
. "$(dirname "$0")/restarts.sh"

# The nodes run a copy of the program, which the upgrade replaces.
must mkdir "$T/bin" "$T/volume"
program=$(command -v isrfs)
must cp "$program" "$T/bin/isrfs"
PATH=$T/bin:$PATH
cluster 3 --set mount.hold.ms=5min
partition p 1,2,3
P=$T/2/p

start_holder

must append "$P/text" one two three
must touch "$P"/listed.{1..1500}
must mount --bind "$P" "$T/volume"

for restart in crash_node exit_node execute_anew; do
	must append "$P/$restart.removed" removed
	must touch "$P/$restart".{appended,plain,rotated}
	hold appended "$P/$restart.appended" 'os.O_WRONLY | os.O_APPEND'
	hold plain "$P/$restart.plain" os.O_WRONLY
	hold text "$P/text"
	hold removed "$P/$restart.removed"
	hold view "$P/.state/config"
	hold tail "$P/.from/1/text"
	hold start "$P/.from/start" os.O_PATH
	must answers 5 'os.write(appended, b"half ")'
	must answers 4 'os.write(plain, b"one\n")'
	must answers "b'one\\n'" 'os.read(text, 4)'
	must answers True "bool(next(listing := os.scandir('$P')))"
	names=$(find "$P" -mindepth 1 -maxdepth 1 | wc -l)
	must answers None "os.chdir('$P')"
	must answers True 'bool(config := os.pread(view, 9999, 0))'
	must rm "$P/$restart.removed"
	must append "$P/.state/config" "delivery.timeout.ms=$((100000 + $(resumes 2)))"
	must append "$P/text" "$restart"
	must answers True 'bool(seen := os.pread(tail, 9999, 0))'

	$restart 2

	check "$restart: an unfinished line goes on" answers 7 'os.write(appended, b"a line\n")'
	check "$restart: and is one record" holds "$T/1/p/$restart.appended" 'half a line'
	check "$restart: a writer without O_APPEND goes on" answers 4 'os.write(plain, b"two\n")'
	check "$restart: but cannot go back" answers 'Operation not permitted' 'os.pwrite(plain, b"x\n", 4)'
	check "$restart: a reader keeps its place" answers "b'two\\n'" 'os.read(text, 4)'
	check "$restart: a removed file can be read" answers "b'removed\\n'" 'os.read(removed, 99)'
	check "$restart: a virtual file keeps its text" answers True 'os.pread(view, 9999, 0) == config'
	check "$restart: a .from keeps its end" answers True 'os.pread(tail, 9999, 0) == seen'
	check "$restart: a START is still known" answers "b'one'" 'os.read(os.open("text", 0, dir_fd=start), 3)'
	check "$restart: a listing goes on" answers True "$((names - 2)) <= len(list(listing)) < $names"
	check "$restart: a working directory works" answers True 'os.path.isfile("text")'
	check "$restart: so does a bind mount" append "$T/volume/bound" "$restart"
	check "$restart: all of them close" answers '{None}' 'set(map(os.close, (appended, plain, text, removed, view, tail, start)))'
	check "$restart: and the removed file leaves the disk" within 30 not grep -rqx removed "$(data_dir 2)/partitions"
done

### Upgrades

must within 30 in_sync p 1,2,3
lead "$P" 2
must touch "$P/steady"
steady_writer "$P/steady" pieces "$T/stop" >"$T/said" &
writer=$!
must within 30 test -s "$T/1/p/steady"

must rm "$T/bin/isrfs"
must kill -USR2 "${pid[2]}"
check "without the program, the node does not restart" within 30 explained 2 'not restarting, because .* does not run'
must cp "$program" "$T/bin/isrfs"
must append "$T/c/2/isrfs.conf" mount.hold.ms=soon
must kill -USR2 "${pid[2]}"
check "nor with a bad setting" within 30 explained 2 'not restarting, because .*mount.hold.ms'
must sed -i /soon/d "$T/c/2/isrfs.conf"
must cp --backup "$T/c/1/node.key" "$T/c/2/node.key"
must kill -USR2 "${pid[2]}"
check "nor with another node's key" within 30 explained 2 'not restarting, because .*does not match'
must mv "$T/c/2/node.key~" "$T/c/2/node.key"
execute_anew 2
check "once all is well, the same pid runs the new program" test "/proc/${pid[2]}/exe" -ef "$T/bin/isrfs"
check "it had handed over its leadership" grep -qx '[13]' "$P/.state/leader"
touch "$T/stop"
check "no call of a writer failed" wait $writer
check "and each line is there once" cmp "$T/1/p/steady" <(seq "$(cut -d ' ' -f 1 "$T/said")")

keeper=$(keeper 2)
must kill -USR2 "${pid[2]}"
check "SIGTERM during a restart is obeyed" end_node TERM 2 0
check "and ends the keeper" within 30 gone "$keeper"

### In the background, from a relative path

must cd "$T"
must bin/isrfs mount c/2 2 --set boot.id.file=boot.2
node=$(<c/2/isrfs.pid)
hold appended "$P/text" 'os.O_WRONLY | os.O_APPEND'
must cp "$program" bin/new && must mv bin/new bin/isrfs
must kill -USR2 "$node"
check "a node in the background is upgraded too" within 30 test "/proc/$node/exe" -ef bin/isrfs
check "and serves the same mount" answers 5 'os.write(appended, b"last\n")'
must kill -TERM "$node" && must within 30 gone "$node"
finish
