# shellcheck shell=bash
# Commands and flags come from the program, so they cannot fall behind it. Anything else is a file.
_srptd() {
	local program=${1/#\~\//$HOME/} word=${COMP_WORDS[COMP_CWORD]} choices='' inner command=("${COMP_WORDS[1]}")
	if ((COMP_CWORD == 1)); then
		choices="$("$program" --generate-bash-completion 2>/dev/null | grep -vx h) --help --version"
	else
		inner=$("$program" "${COMP_WORDS[1]}" --generate-bash-completion 2>/dev/null)
		if [[ $inner ]] && ((COMP_CWORD == 2)); then
			choices="$inner --help"
		elif [[ $word == -* ]]; then
			[[ $inner ]] && command+=("${COMP_WORDS[2]}")
			choices=$("$program" "${command[@]}" --help 2>/dev/null | grep -oE '^ +--[a-z-]+')
		fi
	fi
	mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}
complete -o default -F _srptd srptd
