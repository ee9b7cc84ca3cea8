# shellcheck shell=bash
# Bash completion for isrfs. Commands and options are read from the program's own --help.

_isrfs_partition_settings='acks delete.enable delivery.timeout.ms flush.ms framing
	leader.return.ms min.insync.replicas quota.bytes replica.lag.time.max.ms replica.replace.ms
	replication.factor retention.bytes
	retention.lock retention.ms rotate.bytes rotate.ms unclean.leader.election.enable'
_isrfs_node_settings='boot.id.file data.dir disk.reserve.bytes disk.warn.percent listen
	lock.grace.ms mount.hold.ms node.timeout.ms
	scrub.ms spool.bytes'

# _isrfs_offer WORD CHOICES [COMPGEN_OPTION]...
_isrfs_offer() { mapfile -t COMPREPLY < <(compgen -W "$2" "${@:3}" -- "$1"); }

# _isrfs_help PROGRAM SED_SCRIPT [COMMAND]
_isrfs_help() { "$1" "${@:3}" --help 2>/dev/null | sed -nE "$2"; }

# _isrfs_options PROGRAM COMMAND
_isrfs_options() {
	echo --help
	_isrfs_help "$1" 's/^  (-., )?(--?[a-z][a-z-]*).*/\2/p' "$2"
}

# _isrfs_settings COMMAND
_isrfs_settings() {
	[[ $1 != init && $1 != create ]] || echo "$_isrfs_partition_settings"
	[[ $1 == create ]] || echo "$_isrfs_node_settings"
}

# Where it offers nothing, bash completes a path.
_isrfs() {
	local program=${1/#\~/$HOME} word=$2 previous=$3 command=${COMP_WORDS[1]}
	COMPREPLY=()
	if ((COMP_CWORD == 1)); then
		_isrfs_offer "$word" "--help --version $(_isrfs_help "$program" 's/^  ([a-z]+) .*/\1/p')"
	elif [[ " ${COMP_WORDS[*]:0:COMP_CWORD} " == *" -- "* ]]; then
		[[ $previous != -- ]] || _isrfs_offer "$word" '' -c
	elif [[ $word == -* ]]; then
		_isrfs_offer "$word" "$(_isrfs_options "$program" "$command" | sort -u)"
	elif [[ $previous == --set ]]; then
		_isrfs_offer "$word" "$(_isrfs_settings "$command")" -S =
		compopt -o nospace 2>/dev/null
	elif [[ $command == mount && $previous == -o ]]; then
		_isrfs_offer "$word" 'allow_other allow_root noexec ro sync wait=2min'
	elif [[ $command == node && $COMP_CWORD == 2 ]]; then
		_isrfs_offer "$word" 'add move remove replace'
	elif [[ $command == client && $COMP_CWORD == 2 ]]; then
		_isrfs_offer "$word" 'add remove set'
	fi
}

complete -o default -F _isrfs isrfs
