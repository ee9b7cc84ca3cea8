#!/bin/bash
# `isrfs top` in a pipe and on a real terminal, which it leaves as it found it.
. "$(dirname "$0")/lib.sh"
command -v tmux >/dev/null || skip "tmux is missing: run 'tools/setup.sh cluster'"
cluster 3 --set node.timeout.ms=1min
partition p 1,2,3 acks=1 replica.lag.time.max.ms=1h
partition q 1
must append_synced "$T/1/p/f" "$(seq 10)"

frame() { isrfs top "$T/$1" --interval 100ms; }
prints() { frame "$1" | grep -qE "$2"; }
check "a pipe gets one frame" prints 2 '^p +HW 10  0 records/s'
check "of plain text" not grep -P '[^ -~]' <(frame 2)
check "a name narrows it" not prints 2/q '^p '
check "an unknown name" refused "no partition or topic 'r'" "isrfs top $T/1/r"
check "a bad interval" refused 'interval takes a time from 100ms' "isrfs top $T/1 --interval 1ms"

must quietly isrfs create "$T/1/many" --partitions 101 --replicas 2,3
must append_synced "$T/1/many-7/f" "$(seq 5)"
rows_of() { frame "$1" | grep -A 2 '^many-7 '; }
check "a node without replicas asks all leaders at once" \
	grep -q '"many-7".*"hw": 5,.*"leo": 5,' "$T/1/.cluster/progress"
check "over 100 partitions are all shown" same "$(frame 1/many | grep -c '^many-')" 101
check "just as one alone" same "$(rows_of 1/many)" "$(rows_of 3/many-7)"
check "which is their leaders' word" same "$(rows_of 1/many | grep -cE '(HW|LEO) 5( |$)')" 3
must rm -r "$T"/1/many-*

terminal() { LC_ALL=C.UTF-8 tmux -u -S "$T/tmux" -f /dev/null "$@"; }
screen_has() {
	terminal capture-pane -p "${@:2}" >"$T/screen" && cat "$T/screen" && LC_ALL=C.UTF-8 grep -E "$1" "$T/screen"
}
shows() { within 30 screen_has "$@"; }
modes() { stty -g <"$(terminal display-message -p '#{pane_tty}')"; }

# run [VARIABLE=VALUE]: afterwards the shell prints the status, and touches no terminal mode.
run() {
	must terminal send-keys "clear; $* isrfs top $T/1 --interval 100ms; echo status \$?" Enter
	must shows 'q quits'
}
restored() {
	shows '^status 0' && same "$(modes)" "$modes_before" &&
		same "$(terminal display-message -p '#{alternate_on} #{cursor_flag}')" '0 1'
}

must terminal new-session -d -x 90 -y 24 "NO_COLOR= PS1='ready ' bash --norc --noediting"
must shows ready
modes_before=$(modes)
run

freeze 3
must append "$T/1/p/f" {11..20}
check "a frozen follower lacks what is above HW" shows '3 follower +■+│·+  LEO 10  lag 10, '
check "which the others hold" shows '2 follower +■+│□+  LEO 20$'
check "in colour" shows $'\e\\[32m■' -e
thaw 3
stop 3
check "a change of ISR is listed" shows 'p  ISR 1,2,3 -> 1,2$'
check "and its cause" shows '^! node 3 .* was stopped'
must terminal resize-window -x 70 -y 14
check "a smaller screen holds less" shows '1-1 of 2'
must terminal send-keys j
check "and scrolls" shows '^q +HW 0'
must terminal send-keys q
check "q restores the terminal" restored

must terminal resize-window -x 90 -y 24
run NO_COLOR=1
check "NO_COLOR" not grep $'\e' <(terminal capture-pane -pe)
freeze 1
check "a mount that hangs is shown" shows 'this node has not answered'
must terminal send-keys C-c
check "and Ctrl-C still restores the terminal" restored
thaw 1
must terminal kill-server
finish
