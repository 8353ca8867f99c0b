# Completion for tracectl(1). Commands and options come from the program's own --help.
# shellcheck shell=bash

_tracectl_sessions() {
	"${COMP_WORDS[0]}" status 2>/dev/null | awk '/^SESSION/ { on = 1; next } !NF { on = 0 } on { print $1 }'
}

_tracectl_values() {
	case $1 in
	-e | --event) "${COMP_WORDS[0]}" events 2>/dev/null ;;
	--preset) echo sched irq io memory net power syscalls markers spans stalls none ;;
	--compress) echo zstd deflate none ;;
	--sched-source) echo auto bpf ftrace ;;
	--stacks) echo fp dwarf ;;
	--by)
		if [[ $2 == stalls ]]; then
			echo mechanism unit container pod namespace culprit host
		else
			echo thread process unit container pod
		fi
		;;
	--format) echo ctf pprof folded perfetto ;;
	--unit) systemctl list-units --plain --no-legend --type=service,scope,slice 2>/dev/null | cut -d' ' -f1 ;;
	--host) compgen -A hostname ;;
	esac
}

_tracectl_operands() {
	case $1 in
	snapshot | stop | trigger | status | list) _tracectl_sessions ;;
	fetch) "${COMP_WORDS[0]}" list 2>/dev/null | awk 'NR > 1 { print $1 }' ;;
	events) _tracectl_values --event ;;
	report) [[ $2 == report ]] && echo summary sched profile offcpu irq io syscalls memory spans evidence ;;
	esac
}

_tracectl() {
	local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}
	local commands command='' help word i words

	commands=$("${COMP_WORDS[0]}" --help 2>/dev/null | sed -n 's/^  \([a-z]\+\)  .*/\1/p')
	for ((i = 1; i < COMP_CWORD; i++)); do
		word=${COMP_WORDS[i]}
		if [[ $word == -- ]]; then
			declare -F _command_offset >/dev/null && _command_offset $((i + 1))
			return
		fi
		[[ -z $command && $'\n'$commands$'\n' == *$'\n'"$word"$'\n'* ]] && command=$word
	done

	help=$("${COMP_WORDS[0]}" ${command:+"$command"} --help 2>/dev/null)
	if [[ $previous == -* ]] && grep -qE -- "^  (-., |    )$previous [^ ]|^  $previous, --[a-z-]+ [^ ]" <<<"$help"; then
		words=$(_tracectl_values "$previous" "$command")
	elif [[ $current == -* ]]; then
		words=$(sed -n 's/^  \(-.,\|   \) \(--[a-z-]\+\).*/\2/p' <<<"$help")
	elif [[ -z $command ]]; then
		words=$commands
	else
		words=$(_tracectl_operands "$command" "$previous")
	fi

	# Not compgen -W, which would expand what the words hold.
	COMPREPLY=()
	while read -r word; do
		[[ -n $word && $word == "$current"* ]] && COMPREPLY+=("$word")
	done <<<"${words// /$'\n'}"
	return 0
}

complete -o default -F _tracectl tracectl
