package docs

import (
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"
)

func TestLinksResolve(t *testing.T) {
	for _, broken := range brokenLinks(t, os.DirFS("../..")) {
		t.Error(broken)
	}
}

func TestBrokenLinksAreFound(t *testing.T) {
	file := func(text string) *fstest.MapFile { return &fstest.MapFile{Data: []byte(text)} }
	got := brokenLinks(t, fstest.MapFS{
		"README.md": file("[a](docs/a.md#2-the-srptd_dm-module) [b](docs/a.md#twice-1) [c](https://example.com/x) [d](docs) `[e](code.md)`\n\n" +
			"| x |\n|---|\n| [f](docs/a.md#not-a-heading) ![g](gone.png) |\n"),
		"docs/a.md": file("# 2. The `srptd_dm` module\n## Twice\n## Twice\n```\n# not a heading\n```\n[h](#twice) [i](#thrice) [j](../README.md)\n"),
		"main.go":   file("// See docs/a.md#twice and docs/b.md.\n"),
	})
	want := []string{"README.md: docs/a.md#not-a-heading", "README.md: gone.png", "docs/a.md: docs/a.md#thrice", "main.go: docs/b.md"}
	if !slices.Equal(got, want) {
		t.Errorf("the broken links are %q", got)
	}
}

// pageInCode matches a page's path in a file that is not Markdown.
var pageInCode = regexp.MustCompile(`\bdocs/[\w/-]+\.md(?:#[\w-]+)?`)

// unchecked has what is not source, the files of earlier releases, and this test's examples.
var unchecked = []string{".git", "bin", "dist", "test/release/testdata", "test/docs"}

// brokenLinks returns "FILE: TARGET" for each link whose file or heading is missing.
func brokenLinks(t *testing.T, root fs.FS) (broken []string) {
	type link struct{ from, to string }
	var links []link
	exists := map[string]bool{} // files, folders, and FILE#ANCHOR
	err := fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		exists[name] = true
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains(unchecked, name):
			return fs.SkipDir
		case !entry.Type().IsRegular():
			return nil
		}
		source, err := fs.ReadFile(root, name)
		if path.Ext(name) != ".md" {
			for _, page := range pageInCode.FindAllString(string(source), -1) {
				links = append(links, link{name, page})
			}
			return err
		}
		anchors, targets := parse(t, name, source)
		for _, anchor := range anchors {
			exists[name+"#"+anchor] = true
		}
		for _, target := range targets {
			links = append(links, link{name, target})
		}
		return err
	})
	if err != nil || len(links) == 0 {
		t.Fatalf("found %d links: %v", len(links), err)
	}
	for _, l := range links {
		if !exists[l.to] {
			broken = append(broken, l.from+": "+l.to)
		}
	}
	return broken
}

// parse returns a page's anchors, and where its relative links lead from the repository's root.
func parse(t *testing.T, page string, source []byte) (anchors, targets []string) {
	add := func(destination []byte) {
		switch to, err := url.Parse(string(destination)); {
		case err != nil:
			t.Errorf("%s: %v", page, err)
		case to.IsAbs():
		case to.Path == "":
			targets = append(targets, page+"#"+to.Fragment)
		default:
			targets = append(targets, strings.TrimSuffix(path.Join(path.Dir(page), to.Path)+"#"+to.Fragment, "#"))
		}
	}
	repeats := map[string]int{}
	walk(goldmark.New(goldmark.WithExtensions(extension.Table)).Parser().Parse(text.NewReader(source)), func(node ast.Node) {
		switch node := node.(type) {
		case *ast.Link:
			add(node.Destination)
		case *ast.Image:
			add(node.Destination)
		case *ast.Heading:
			anchor := anchorOf(node, source)
			anchors = append(anchors, strings.TrimSuffix(fmt.Sprintf("%s-%d", anchor, repeats[anchor]), "-0"))
			repeats[anchor]++
		}
	})
	return anchors, targets
}

var punctuation = regexp.MustCompile(`[^\pL\pN_ -]`)

// anchorOf follows GitHub's rule, which differs from goldmark's own.
func anchorOf(heading ast.Node, source []byte) string {
	var words []byte
	walk(heading, func(node ast.Node) {
		if piece, ok := node.(*ast.Text); ok {
			words = append(words, piece.Value(source)...)
		}
	})
	return strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(string(words)), ""), " ", "-")
}

func walk(node ast.Node, visit func(ast.Node)) {
	visit(node)
	for child := node.FirstChild(); child != nil; child = child.NextSibling() {
		walk(child, visit)
	}
}
