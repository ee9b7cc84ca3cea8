#!/bin/bash
# isrfs consume with jobs that fail or hang: --timeout, --retries and --dead-letter.
# shellcheck disable=SC2016
. "$(dirname "$0")/lib.sh"
cluster 3
partition p 1,2
A=$T/1/p B=$T/2/p
cd "$T" || exit

# work CURSOR [OPTION]... -- COMMAND...
work() { timeout 60 isrfs consume "$A/queue" --cursor "$@" 2>"$T/said"; }
fails() { same "$(work "$@" >/dev/null; echo $?)" 1; }
says() { grep -qE "$1" "$T/said" || ! cat "$T/said"; }
stands() { grep -q "^$1 $2 " "$A/.state/cursors"; }
dead() { ! grep -sv '^[0-9]* (.*) Z' "/proc/$(<"$1")/stat"; }
stopped() { grep -q '^State:.T' "/proc/$(<"$1")/status"; }
picky=(sh -c 'cat >job; ! grep -q poison job && cat job')

must append "$A/queue" one poison two

### Retries and dead letters

check "without a dead-letter file, the last retry ends it" fails a --retries 2 -- sh -c 'echo >>runs; false'
check "after one run and the retries" same "$(wc -l <runs)" 3
check "and the cursor stays" stands a 0
check "a retry gets the same input and offset" same \
	"$(work b --retries 1 -- sh -c 'echo $ISRFS_OFFSET $(cat); rmdir flaky 2>&- || ! mkdir flaky' | xargs)" \
	'0 one 0 one 1 poison 1 poison 2 two 2 two'

check "a bad job is set aside" same "$(work c --retries 1 --dead-letter "$B/dead" -- "${picky[@]}" && echo exit)" "$(lines one two exit)"
check "once" holds "$A/dead" poison
check "and reported" says 'offset 1: sh exited with status 1; appended 1 record to .*dead'
check "a batch is set aside whole" same "$(work d --batch 2 --dead-letter batch -- "${picky[@]}")" two
check "in a local file too" holds batch "$(lines one poison)"
check "or in a pipe" same "$(work e --dead-letter /dev/stdout -- false | xargs)" 'one poison two'
must work logged --dead-letter /dev/stderr -- false
check "or among its own reports, in a file" same "$(grep -v ^isrfs: said | xargs)" 'one poison two'

must sh -c "printf half >>$A/halves && chmod 600 $A/halves && printf torn >torn"
must quietly isrfs consume "$A/halves" --cursor torn --dead-letter torn -- false
check "lines do not join in it" cmp torn <(lines torn half)
must quietly isrfs consume "$A/halves" --cursor private --dead-letter private -- false
check "it is as private as the queue" same "$(stat -c %a private)" 600

check "a command that cannot run" fails f --dead-letter none -- nothing
check "is named" says 'cannot run nothing'
check "and a closed output" same "$(work f --dead-letter none -- yes | true; echo "${PIPESTATUS[0]}")" 1
check "are no job's fault" holds none ''

### Dead-letter files that will not do

check "one that cannot be made is refused at once" fails g --dead-letter missing/dead -- true
check "with the reason" says 'dead-letter file missing/dead: No such file'
check "and no cursor is made" not stands g '[0-9]*'
check "one that is full" fails h --dead-letter /dev/full -- "${picky[@]}"
check "says so" says 'offset 1: .*No space left'
check "and keeps the job in the queue" stands h 1

must ln -s "$A/queue" link
for path in "$A/queue" "$B/queue" link; do
	check "the queue itself is refused as ${path#"$T"/}" refused 'cursor i reads' \
		"isrfs consume $A/queue --cursor i --dead-letter $path -- false"
done
must append "$A/log" line
must quietly not isrfs consume "$A/log" --cursor renamed -- false
must mv "$A/log" "$A/log.1"
must touch "$A/log"
check "so is a file that had its name" refused 'cursor renamed reads' \
	"isrfs consume $A/log --cursor renamed --dead-letter $B/log.1 -- false"
partition q 1,2 rotate.bytes=4
must append "$T/1/q/queue" first
must within 20 compgen -G "$T/1/q/queue.*"
check "and a rotated file of it" refused 'cursor k reads' \
	"isrfs consume $T/1/q/queue --cursor k --dead-letter $T/1/q/queue.* -- false"
check "but not its name in another partition" quietly work l --dead-letter "$T/1/q/queue" -- "${picky[@]}"

for usage in '--timeout 0 -- true' '--timeout 5M -- true' '--retries -1 -- true' '--retries 1' '--dead-letter d'; do
	check "'$usage' is wrong usage" same "$(eval "work m $usage"; echo $?)" 2
done

# Nobody reads its standard error, so SIGPIPE kills it between the dead letter and the cursor's move.
exec 5> >(true)
wait $!
isrfs consume "$A/queue" --cursor n --dead-letter twice -- grep -qv poison 2>&5
must holds twice poison
check "a crash after a dead letter leaves the cursor" stands n 1
retried() { work n --dead-letter twice -- grep -qv poison && holds twice "$(lines poison poison)"; }
check "so the job is tried again" within 20 retried

partition far 3 delivery.timeout.ms=1000
must append "$A/late" good
in_background patient isrfs consume "$A/late" --cursor patient --follow --dead-letter "$T/1/far/dead" -- grep -q good
must within 20 stands patient '[1-9][0-9]*'
stop 3
must append "$A/late" bad
check "under --follow, it waits while the file's partition is down" \
	within 30 grep 'dead-letter file.*trying again' "$T/errors.patient"
start 3
check "and then goes on" within 30 grep -x bad "$T/1/far/dead"

### Timeouts

# On a busy machine the time may be up before the job has begun, so it is tried until it has.
# times_out CURSOR SCRIPT: SCRIPT writes the id of a process to the file CURSOR.
times_out() { fails "$1" --timeout 200ms -- sh -c "$2" && says 'timed out after 0.2 s' && [[ -s $1 ]]; }

check "a job that hangs fails" within 30 times_out child 'sleep 600 & echo $! >child; wait'
check "and its children end with it" within 20 dead child
check "even one that ignores SIGTERM" within 30 times_out deaf \
	'sh -c "trap \"\" TERM; echo \$\$ >deaf; exec sleep 600" & wait'
check "is killed" within 20 dead deaf
check "exiting 0 on SIGTERM is still a failure" within 30 times_out polite \
	'trap "echo \$\$ >polite; exit 0" TERM; sleep 600 & wait'
must fails failed --timeout 1h -- sh -c 'sleep 600 & echo $! >failed; false'
check "a job that fails leaves no child" within 20 dead failed
check "one that succeeds is not waited for" work left --timeout 1h --batch 3 -- sh -c 'sleep 600 & echo $! >left'
check "and may leave one" quietly not dead left

### Signals to the consumer

guarded() { (($(pgrep -cP "$1") == 2)); }
for signal in TERM INT HUP KILL; do
	in_background $signal env --default-signal isrfs consume "$A/queue" --cursor $signal --timeout 1h \
		--dead-letter none -- sh -c "echo \$PPID >consumer; sh -c 'echo \$\$ >$signal; exec sleep 600'; false"
	must within 20 test -s $signal
	must within 20 guarded "$(<consumer)"
	must kill -$signal "$(<consumer)"
	check "SIG$signal ends the consumer" within 20 ended $signal $((128 + $(kill -l $signal)))
	check "and all of its job" within 20 dead $signal
done
check "which is not set aside" holds none ''

### A terminal

must mkfifo keys
exec 6<>keys
env --default-signal HISTFILE= SHELL=/bin/sh script -qc 'bash --norc -i' /dev/null <keys >screen &
press() { printf '%b' "$1" >&6; }
on_terminal() { press "isrfs consume $A/queue --cursor $1 --timeout 1h --dead-letter none -- sh -c '$2'\n"; }
exit_status_is() { within 20 dead consumer && press 'echo $? >status\n' && within 20 holds status "$1"; }
asks='echo $PPID >consumer; read -r answer </dev/tty; echo $answer >>answers; echo $$ >asker'

on_terminal asking "$asks"
press 'a\nb\nc\n'
check "jobs can read the terminal" within 20 holds answers "$(lines a b c)"
check "and the shell gets it back" exit_status_is 0

for case in "keeps:echo \$PPID >consumer; echo \$\$ >asker" "lends:$asks"; do
	rm -f asker status
	on_terminal "${case%%:*}" "${case#*:}; exec sleep 600"
	[[ $case != lends:* ]] || press 'd\n'
	must within 20 test -s asker
	press '\032'
	check "if it ${case%%:*} the terminal, Ctrl-Z stops the consumer" within 20 stopped consumer
	check "and the job" within 20 stopped asker
	press 'fg\n'
	check "fg continues the job" within 20 not stopped asker
	press '\003'
	check "Ctrl-C ends the consumer" exit_status_is 130
	check "and the job" within 20 dead asker
done

rm asker status
on_terminal interrupted "$asks; exec sleep 600"
press 'e\n'
must within 20 test -s asker
press '\003'
check "so it does while the job has the terminal" exit_status_is 130
check "and that job is not set aside" holds none ''
finish
