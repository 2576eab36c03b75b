package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"
)

func TestEveryCommandTakesAConfigFileAndHasAnExample(t *testing.T) {
	for left := commands(); len(left) > 0; left = left[1:] {
		command := left[0]
		if len(command.Subcommands) > 0 {
			left = append(left, command.Subcommands...)
			continue
		}
		if !slices.ContainsFunc(command.Flags, func(flag cli.Flag) bool { return slices.Equal(flag.Names(), []string{"config", "c"}) }) {
			t.Errorf("%s does not take -c", command.Name)
		}
		if !strings.Contains(command.Description, "Example") {
			t.Errorf("the help of %s has no example", command.Name)
		}
	}
}
