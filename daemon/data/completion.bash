# SPDX-License-Identifier: MIT
# shellcheck shell=bash
#
# Completion for csmonctl and csmond. Commands and options come from their --help.

_csmon_options() {
	"$@" --help 2> /dev/null | sed -n 's/^  \(-\([^ ]\| [^ ]\)*\).*/\1/p' | grep -o -e '--[a-z-]*'
	echo --help --version
}

_csmon_offer() {
	mapfile -t COMPREPLY < <(compgen "${@:2}" -- "$1")
}

# Names of running processes are not ours to expand, as compgen -W would.
_csmon_offer_processes() {
	local name

	while read -r name; do
		[[ $name != "$1"* ]] || COMPREPLY+=("$(printf %q "$name")")
	done < <(ps -e "${@:3}" -o "$2=")
}

# _csmon_value WORD OPTION fails if the option takes no value, or a file.
_csmon_value() {
	local words

	case $2 in
	--format) words='perfetto pprof folded perf-data autofdo llvm-profgen bolt lcov' ;;
	--decoder) words='auto fast opencsd' ;;
	--source) words='auto module perf' ;;
	--levels) words='user kernel both' ;;
	--timestamps) words='off sparse dense' ;;
	--cycles) words='on off' ;;
	--swap) words='quiesced free' ;;
	--window) words='1s 10s 60s total' ;;
	--set)
		words=$(echo capture.{source,cpus,levels,pid,comm,cgroup,object,range,start,stop}= \
			capture.{swap,ring,max_{rate,stall},timestamps,cycles}= decode.{budget,max_lag}= \
			history.size= snapshot.quota=)
		compopt -o nospace 2> /dev/null
		;;
	--root | --source-dir)
		compopt -o filenames 2> /dev/null
		_csmon_offer "$1" -d
		return 0
		;;
	--pid | --comm)
		_csmon_offer_processes "$1" "${2#--}"
		return 0
		;;
	--thread)
		_csmon_offer_processes "$1" comm -L
		return 0
		;;
	*) return 1 ;;
	esac
	_csmon_offer "$1" -W "$words"
}

_csmonctl() {
	local program=${1/#\~/$HOME} word=$2 before=$3 command='' i

	COMPREPLY=()
	for ((i = 1; i < COMP_CWORD; i++)); do
		if [ "${COMP_WORDS[i]}" = -- ]; then
			((i + 1 < COMP_CWORD)) || _csmon_offer "$word" -c
			return
		fi
		case ${COMP_WORDS[i - 1]}:${COMP_WORDS[i]} in
		--run-dir:* | =:* | *:-*) ;;
		*) command=${command:-${COMP_WORDS[i]}} ;;
		esac
	done
	_csmon_value "$word" "$before" && return
	if [[ $word == -* ]]; then
		_csmon_offer "$word" -W "--run-dir $(_csmon_options "$program" ${command:+"$command"})
			$([ "$command" != watch ] || _csmon_options "$program" record | grep -v output)"
	elif [ -z "$command" ] && [ "$before" != --run-dir ]; then
		_csmon_offer "$word" -W "$("$program" --help 2> /dev/null | awk '/^  [a-z]/ { print $1 }')"
	fi
}

_csmond() {
	COMPREPLY=()
	_csmon_value "$2" "$3" || [[ $2 != -* ]] ||
		_csmon_offer "$2" -W "$(_csmon_options "${1/#\~/$HOME}")"
}

# Where these offer nothing, the shell offers files.
complete -o default -F _csmonctl csmonctl
complete -o default -F _csmond csmond
