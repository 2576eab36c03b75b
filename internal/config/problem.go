package config

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Problem is an error or a warning about a place in a file.
type Problem struct {
	File    string
	Line    int // 0: the whole file
	Message string
}

func (p Problem) String() string {
	switch {
	case p.File == "":
		return p.Message
	case p.Line == 0:
		return p.File + ": " + p.Message
	}
	return fmt.Sprintf("%s:%d: %s", p.File, p.Line, p.Message)
}

// Problems is the error for a file that could be read but is wrong.
type Problems []Problem

func (ps Problems) Error() string {
	count := "1 error"
	if len(ps) != 1 {
		count = strconv.Itoa(len(ps)) + " errors"
	}
	return "the configuration has " + count + ":\n" + strings.Join(ps.Strings(), "\n")
}

// Strings gives a line for each problem.
func (ps Problems) Strings() []string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.String()
	}
	return lines
}

func (ps Problems) inLineOrder() Problems {
	slices.SortStableFunc(ps, func(a, b Problem) int { return cmp.Compare(a.Line, b.Line) })
	return slices.Compact(ps)
}
