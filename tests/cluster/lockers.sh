# shellcheck shell=bash
# Processes that take locks, for tests that have sourced lib.sh. helpers/locker.c lists the steps.
declare -A locker

# answers RESULTS FILE STEP...: a process takes these steps, with these results, and exits.
answers() { same "$(timeout 40 locker "${@:2}" | paste -sd ' ')" "$1"; }

# run_locker NAME FILE STEP...: starts one in the background, as ${locker[NAME]}.
run_locker() {
	: >"$T/said.$1"
	locker "${@:2}" >>"$T/said.$1" &
	locker[$1]=$!
	disown
}

has_said() { same "$(paste -sd ' ' "$T/said.$1")" "$2"; }

# says NAME RESULTS: sooner or later, these are all its results so far.
says() { within 30 has_said "$@"; }

# finishes NAME RESULTS: the same, and it has exited, so that its locks are gone.
finishes() { says "$@" && within 30 gone "${locker[$1]}"; }

resume() { must kill -USR1 "${locker[$1]}"; }
dismiss() { must kill -KILL "${locker[$1]}" && must within 20 gone "${locker[$1]}"; }

# blocked NAME: it comes to sleep in a call whose second argument is F_SETLKW.
blocked() { within 20 grep -qE '^[0-9]+ 0x[0-9a-f]+ 0x7 ' "/proc/${locker[$1]}/syscall"; }
