#compdef srptd
# Commands and flags come from the program, so they cannot fall behind it. Anything else is a file.
local -a inner
((CURRENT > 2)) && inner=($($~words[1] $words[2] --generate-bash-completion 2>/dev/null))
if ((CURRENT == 2)); then
	compadd -- $($~words[1] --generate-bash-completion 2>/dev/null | grep -vx h) --help --version
elif ((CURRENT == 3 && $#inner)); then
	compadd -- $inner --help
elif [[ $PREFIX == -* ]] && ! compset -P '*='; then
	compadd -- $($~words[1] $words[2] ${inner[1]:+$words[3]} --help 2>/dev/null | grep -oE '^ +--[a-z-]+')
else
	_files
fi
