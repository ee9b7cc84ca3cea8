# shellcheck shell=bash disable=SC2154 # lib.sh sets pid.
# Restarts of a node under its mount, for tests that have sourced lib.sh.

resumes() { grep -c 'resumed the mount' "$T/log.$1"; }

# resumed_since N COUNT
resumed_since() { (($(resumes "$1") > $2)); }

# Each takes N [COMMAND]..., and runs the command while the node is away, if it can.
crash_node() { kill_node "$1" && "${@:2}" && start "$1"; }
exit_node() { must end_node USR1 "$1" 0 && "${@:2}" && start "$1"; }
execute_anew() {
	local before
	before=$(resumes "$1")
	must kill -USR2 "${pid[$1]}"
	"${@:2}"
	must within 120 resumed_since "$1" "$before"
}

# The holder keeps its descriptors to itself: this shell's children include the nodes.
start_holder() {
	coproc HOLDER { exec python3 -Iu -c 'import fcntl, os, select, struct, sys
from concurrent.futures import ThreadPoolExecutor
later = ThreadPoolExecutor().submit
ofd_lock = struct.pack("hhqqi4x", fcntl.F_WRLCK, 0, 0, 0, 0)
for line in sys.stdin:
    try: print(eval(line, globals()))
    except OSError as error: print(error.strerror)'; }
}

# answers TEXT EXPRESSION: what the holder makes of a Python expression.
answers() {
	local answer
	echo "$2" >&"${HOLDER[1]}" && read -r -t 60 -u "${HOLDER[0]}" answer && same "$answer" "$1"
}

does() { must answers True "[$1] != []"; }

# hold NAME FILE [FLAGS]: the holder opens the file as a Python variable.
hold() { does "($1 := os.open('$2', ${3:-os.O_RDONLY}))"; }
