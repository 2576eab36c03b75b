# shellcheck shell=bash
# Commands and flags come from the program, so they cannot fall behind it. Anything else is a file.
_srptd() {
	local program=${1/#\~\//$HOME/} word=${COMP_WORDS[COMP_CWORD]} choices=
	if ((COMP_CWORD == 1)); then
		choices="$("$program" --generate-bash-completion 2>/dev/null | grep -vx h) --help --version"
	elif [[ $word == -* ]]; then
		choices=$("$program" help "${COMP_WORDS[1]}" 2>/dev/null | grep -oE '^ +--[a-z-]+')
	fi
	mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}
complete -o default -F _srptd srptd
