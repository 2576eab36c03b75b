#compdef srptd
# Commands and flags come from the program, so they cannot fall behind it. Anything else is a file.
if ((CURRENT == 2)); then
	compadd -- $($~words[1] --generate-bash-completion 2>/dev/null | grep -vx h) --help --version
elif [[ $PREFIX == -* ]] && ! compset -P '*='; then
	compadd -- $($~words[1] help $words[2] 2>/dev/null | grep -oE '^ +--[a-z-]+')
else
	_files
fi
