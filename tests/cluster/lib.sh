# shellcheck shell=bash
# A throwaway cluster of real mounts, driven only as a user would drive it.
#
# A test is an executable tests/cluster/NAME_test.sh that sources this file, makes its checks and
# ends with `finish`. Node N is mounted at $T/N, has its directory in $T/c/N and logs to $T/log.N.
# $BUILD names the build under test; its isrfs and the programs of helpers/ are on the PATH.
set -u
umask 022
export LC_ALL=C

[[ ${ISRFS_SANDBOX:-} ]] || exec "$(dirname "${BASH_SOURCE[0]}")/sandbox" "$0" "$@"

T=$ISRFS_SANDBOX
pid=() disks=() hosts='' passed=0 failed=0

# A sanitizer's report from any process lands in a file, which fails the test.
export ASAN_OPTIONS=log_path=$T/sanitizer:${ASAN_OPTIONS:-}
export TSAN_OPTIONS=log_path=$T/sanitizer:${TSAN_OPTIONS:-}
export UBSAN_OPTIONS=log_path=$T/sanitizer:print_stacktrace=1

# libfuse's fuse_open_channel() never frees its own argument list: 17 bytes, once for each mount.
echo leak:fuse_opt_add_arg >"$T/known-leaks"
export LSAN_OPTIONS=suppressions=$T/known-leaks:print_suppressions=0

### Verdicts

# check NAME COMMAND...
check() {
	echo "$1" >>"$T/steps"
	if "${@:2}"; then
		passed=$((passed + 1))
		echo "ok    $1"
	else
		failed=$((failed + 1))
		echo "FAIL  $1"
	fi
}

# must COMMAND...: a step that the rest depends on. It ends the test, so keep it out of subshells.
must() {
	local step="step: ${*//$'\n'/ }"
	echo "$step" >>"$T/steps"
	"$@" && return
	check "$step" false
	verdict
}

skip() {
	((failed == 0)) || verdict
	echo "SKIPPED: $1"
	exit 77
}

# Stops the nodes that still run, since only a clean exit looks for leaks, and ends the test.
finish() {
	local n
	for n in "${!pid[@]}"; do
		kill -CONT "${pid[n]}" 2>/dev/null
		end_node TERM "$n" 0 || check "node $n runs to the end, and exits 0" false
	done
	verdict
}

verdict() {
	if cat "$T"/sanitizer.* 2>/dev/null || grep -sA 12 'runtime error:' "$T"/log.*; then
		check "the sanitizers report nothing" false
	fi
	((failed == 0)) || tail -n "${LOG_LINES:-15}" "$T"/log.* 2>/dev/null
	echo "$passed passed, $failed failed"
	exit $((failed > 0))
}

### Conditions

now_ms() { echo $((${EPOCHREALTIME/[.,]/} / 1000)); }

# within SECONDS COMMAND...: tries until it succeeds. Its output shows only if it never does.
within() {
	local deadline=$(($(now_ms) + $1 * 1000)) output=$T/output.$BASHPID.${#FUNCNAME[@]}
	until "${@:2}" >"$output" 2>&1; do
		if (($(now_ms) >= deadline)); then
			cat "$output"
			return 1
		fi
		sleep 0.05
	done
}

quietly() { within 0 "$@"; }
not() { ! "$@"; }

# same GOT WANTED
same() {
	[[ $1 != "$2" ]] || return 0
	echo "      got '${1:0:200}', want '${2:0:200}'"
	return 1
}

# holds FILE TEXT: FILE can be read, and is TEXT but for its last newlines.
holds() {
	local text
	text=$(timeout 10 cat -v "$1") && same "$text" "$2"
}

# prefix PART FILE: PART is not empty, and FILE begins with it.
prefix() { [[ -s $1 ]] && cmp -n "$(stat -c %s "$1")" "$1" "$2"; }

# refused PATTERN SCRIPT: SCRIPT fails, neither hanging nor crashing, and says PATTERN.
refused() {
	local said status
	said=$(timeout 40 bash -c "$2" 2>&1)
	status=$?
	((status > 0 && status < 124)) && grep -qiE "$1" <<<"$said" && return
	echo "      status $status: ${said:0:400}"
	return 1
}

# explained NODE PATTERN: the node's .cluster/errors has such a line.
explained() {
	grep -qiE "$2" "$T/$1/.cluster/errors" && return
	tail -n 5 "$T/$1/.cluster/errors"
	return 1
}

lines() { printf '%s\n' "$@"; }

# append FILE LINE...
append() { lines "${@:2}" >>"$1"; }

# append_synced FILE LINE
append_synced() { dd of="$1" oflag=append conv=notrunc,fsync status=none <<<"$2"; }

### Nodes

address() {
	if [[ $hosts ]]; then echo "10.78.0.$1:7420"; else echo "127.0.0.1:$((7420 + $1))"; fi
}

data_dir() { echo "${disks[$1]:-$T/c/$1}/data"; }

# init_cluster N [--set KEY=VALUE]...: makes the directories of nodes 1 to N.
init_cluster() {
	local n addresses=()
	for ((n = 1; n <= $1; n++)); do addresses+=("$(address "$n")"); done
	must quietly isrfs init "$T/c" "${addresses[@]}" "${@:2}"
}

# cluster N [--set KEY=VALUE]...: also starts them, and waits until they know each other.
cluster() {
	local n all
	init_cluster "$@"
	mapfile -t all < <(seq "$1")
	start "${all[@]}"
	for n in "${all[@]}"; do must within 30 settled "$n"; done
}

# settled N: node N knows a controller, and no node that is down.
settled() {
	grep -xE '[0-9]+' "$T/$1/.cluster/controller" && ! sed 1d "$T/$1/.cluster/nodes" | grep -iw down
}

new_boot() { cat /proc/sys/kernel/random/uuid >"$T/boot.$1"; }

# launch N: runs the node in the background, as ${pid[N]}. Its health does not depend on how full
# this machine's disk is, only on a disk of its own.
launch() {
	local lenient=(--set disk.warn.percent=100) through=()
	[[ ! ${disks[$1]:-} ]] || lenient=()
	[[ -e $T/boot.$1 ]] || { mkdir -p "$T/$1" && new_boot "$1"; }
	[[ ! $hosts ]] || through=(nsenter --net="$T/net.$1")
	[[ ! -e $T/sync_ms.$1 ]] || through+=(env "SLOW_SYNC_FILE=$T/sync_ms.$1"
		"LD_PRELOAD=$(dirname "$(command -v disk_fault)")/slow_sync.so"
		"ASAN_OPTIONS=$ASAN_OPTIONS:verify_asan_link_order=0")
	"${through[@]}" isrfs mount "$T/c/$1" "$T/$1" -f "${lenient[@]}" \
		--set "boot.id.file=$T/boot.$1" --set "data.dir=$(data_dir "$1")" >>"$T/log.$1" 2>&1 &
	pid[$1]=$!
}

# start N...: returns when their mounts answer.
start() {
	local n
	for n; do launch "$n"; done
	for n; do must within 30 holds "$T/$n/.cluster/node" "$n"; done
}

gone() { [[ ! -e /proc/$1 ]]; }

# exits N STATUS: the node ends, with this status.
exits() {
	local status
	within 30 gone "${pid[$1]}" || return
	wait "${pid[$1]}"
	status=$?
	unset "pid[$1]"
	same "status $status" "status $2"
} 2>/dev/null

# end_node SIGNAL N STATUS: the node was running, and the signal ends it with this status.
end_node() { kill "-$1" "${pid[$2]}" && exits "$2" "$3"; } 2>/dev/null

keeper() { cat "$T/c/$1/keeper.pid"; }

# end_keeper N: returns once the node's keeper, if it has one, has let go of the mount.
end_keeper() {
	local keeper
	keeper=$(keeper "$1" 2>/dev/null) && kill -KILL "$keeper" 2>/dev/null || return 0
	within 20 not test -e "/proc/$keeper/fd/0"
}

# kill_node N: only the node dies. Its mount waits for the next start.
kill_node() { must end_node KILL "$1" 137; }

# crash N: the keeper dies too, as when the host does.
crash() { kill_node "$1" && must end_keeper "$1"; }

stop() { must end_node TERM "$1" 0; }
frozen() { ! grep -h ^State: "/proc/$1"/task/*/status | grep -v stopped; }
freeze() { must kill -STOP "${pid[$1]}" && must within 20 frozen "${pid[$1]}"; }
thaw() { must kill -CONT "${pid[$1]}"; }

### Partitions

# in_sync NAME IDS: each of these nodes says that they are the ISR; one alone may be behind.
in_sync() {
	local n
	for n in ${2//,/ }; do holds "$T/$n/$1/.state/isr" "$2" || return; done
}

# partition NAME REPLICAS [KEY=VALUE]...: REPLICAS in ascending order; the first leads.
partition() {
	local setting options=()
	for setting in "${@:3}"; do options+=(--set "$setting"); done
	must quietly timeout 30 isrfs create "$T/1/$1" --replicas "$2" "${options[@]}"
	must within 30 in_sync "$1" "$2"
}

# lead PARTITION_PATH ID: makes ID its leader.
lead() {
	grep -qx "$2" "$1/.state/leader" || must quietly isrfs elect "$1" --leader "$2"
	must within 10 holds "$1/.state/leader" "$2"
}

### Load

# writer FILE NAME: appends "NAME 1", "NAME 2" and so on until $T/stop exists. The lines that were
# acknowledged are listed in $T/acked.NAME, and the errors in $T/errors.NAME.
writer() {
	local i=0
	until [[ -e $T/stop ]]; do
		if echo "$2 $((++i))" >>"$1"; then echo "$2 $i"; else sleep 0.05; fi
		((i % 20)) || sleep 0.01
	done >"$T/acked.$2" 2>"$T/errors.$2"
}

acked() { wc -l <"$T/acked.$1"; }
acked_over() { (($(acked "$1") > $2)); }

# advances NAME: the writer has another 20 lines acknowledged, sooner or later.
advances() { within 30 test -e "$T/acked.$1" && within 40 acked_over "$1" $(($(acked "$1") + 20)); }

# intact FILE NAME: all that the writer was promised is there, in order, and nothing is there twice.
intact() {
	timeout 60 grep -a "^$2 " "$1" >"$T/found" && [[ -s $T/acked.$2 ]] &&
		same "doubled: $(sort "$T/found" | uniq -d)" "doubled: " &&
		grep -axFf "$T/acked.$2" "$T/found" | cmp - "$T/acked.$2"
}

# in_background NAME COMMAND...: `ended NAME STATUS` then holds once it has ended in that way.
in_background() { { "${@:2}"; echo $? >"$T/status.$1"; } 2>"$T/errors.$1" & }
ended() { holds "$T/status.$1" "$2"; }
waiting() { [[ ! -e $T/status.$1 ]]; }

# gives RESULT CALL SLOT [ARGUMENT]: one system call on a descriptor that stays open from step to
# step. RESULT is `ok` or the name of an errno. helpers/descriptors.c lists the calls.
gives() {
	local result
	[[ ${DESCRIPTORS_PID:-} ]] || coproc DESCRIPTORS { exec descriptors; }
	echo "${*:2}" >&"${DESCRIPTORS[1]}" && read -r -t 60 -u "${DESCRIPTORS[0]}" result &&
		same "$result" "$1"
}

### Networks

# on_hosts N: gives each of nodes 1 to N a network namespace, all on one private bridge.
on_hosts() {
	local n
	hosts=yes
	for n in hub $(seq "$1"); do touch "$T/net.$n" && must unshare --net="$T/net.$n" true; done
	on hub ip link add name hub up type bridge || skip "this kernel makes no bridges"
	for n in $(seq "$1"); do
		must on hub ip link add "port$n" type veth peer name eth0 netns "$T/net.$n"
		must on hub ip link set "port$n" master hub up
		must on "$n" ip address add "10.78.0.$n/24" dev eth0
		must on "$n" ip link set eth0 up
		must on "$n" ip link set lo up
	done
}

# on N COMMAND...
on() { nsenter --net="$T/net.$1" "${@:2}"; }
cut_off() { must on hub ip link set "port$1" nomaster; }
reconnect() { must on hub ip link set "port$1" master hub; }

# throttle_from N RATE, throttle_to N RATE: all that host N sends, or receives, shares this rate,
# such as 50mbit. What would wait more than 20 ms in the queue is dropped.
throttle_from() { must on "$1" tc qdisc replace dev eth0 root tbf rate "$2" burst 64k latency 20ms; }
throttle_to() { must on hub tc qdisc replace dev "port$1" root tbf rate "$2" burst 64k latency 20ms; }

unthrottle() {
	must on "$1" tc qdisc replace dev eth0 root noqueue
	must on hub tc qdisc replace dev "port$1" root noqueue
}

### Disks

# on_disks SIZE N...: gives each of these nodes an ext4 of its own, on a loop device.
on_disks() {
	local n
	for n in "${@:2}"; do
		disks[n]=$T/disk.$n
		must truncate -s "$1" "${disks[n]}.img"
		must mkfs.ext4 -q -m 0 "${disks[n]}.img"
		must mkdir "${disks[n]}"
		mount -o loop "${disks[n]}.img" "${disks[n]}" || skip "ext4 on a loop device does not mount"
	done
}

# in_memory N...: these nodes keep their data in a tmpfs, where a sync takes no time of its own.
in_memory() {
	local n
	for n; do
		disks[n]=$T/memory.$n
		must mkdir "${disks[n]}"
		must mount -t tmpfs tmpfs "${disks[n]}"
	done
}

# slow_disks MILLISECONDS N...: from now on each sync of these nodes takes so much longer. The first
# call, with 0 if need be, must come before the node starts.
slow_disks() {
	local n
	for n in "${@:2}"; do must truncate -s "$1" "$T/sync_ms.$n"; done
}

# halt_disk N: from now on every call fails, and what was not flushed never will be. disk_fault
# refuses anything but a loop disk that on_disks made.
halt_disk() { disk_fault halt "$T/disk.$1"; }

# hang_disk N: every write waits, until release_disk. The sandbox releases what bears the mark.
hang_disk() { touch "$T/disk.$1.hung" && must disk_fault freeze "$T/disk.$1"; }
release_disk() { must disk_fault thaw "$T/disk.$1" && rm "$T/disk.$1.hung"; }

# fill_disk N: someone else's file takes all but half of the node's reserve, until empty_disk.
fill_disk() {
	local free_bytes
	free_bytes=$(df --output=avail -B1 "${disks[$1]}" | tail -n 1)
	must fallocate -l $((free_bytes - 32 * 2 ** 20)) "${disks[$1]}/filler"
}

# Durably, or a power cut would bring the file back.
empty_disk() { must rm "${disks[$1]}/filler" && must sync "${disks[$1]}"; }

remount_disk() {
	must within 20 umount "${disks[$1]}"
	must within 20 mount -o loop "${disks[$1]}.img" "${disks[$1]}"
}

# power_cut N...: these hosts lose what they had not flushed, at one instant, and reboot.
power_cut() {
	local n
	for n; do freeze "$n"; done
	for n; do must halt_disk "$n"; done
	for n; do
		crash "$n"
		remount_disk "$n"
		new_boot "$n"
	done
}

# flip_at FILE POSITION: inverts one byte, behind the node's back.
flip_at() {
	local byte
	byte=$(od -An -tu1 -j "$2" -N 1 "$1") && [[ $byte ]] &&
		printf '%b' "\\x$(printf %02x $((byte ^ 255)))" |
		dd of="$1" bs=1 seek="$2" conv=notrunc status=none
}

# flip NODE TEXT: damages every copy of TEXT that the node stores.
flip() {
	local copies file position
	copies=$(grep -robaF "$2" "$(data_dir "$1")/partitions") || return
	while IFS=: read -r file position _; do flip_at "$file" "$position" || return; done <<<"$copies"
}
