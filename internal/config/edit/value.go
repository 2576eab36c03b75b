package edit

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/hclwrite"

	"github.com/srptd/srptd/internal/config"
)

// Value is a value as HCL writes it.
type Value string

// EmptyTable is the value of luns when there are none.
const EmptyTable Value = "{}"

// templateStarts are spelled so that HCL takes them as they stand.
var templateStarts = strings.NewReplacer("${", `\u0024{`, "%{", `\u0025{`)

// String keeps text's bytes. hclwrite would compose its accents, which to a file system is another name.
func String(text string) Value { return Value(templateStarts.Replace(strconv.Quote(text))) }

// List writes values on one line.
func List(values ...Value) Value {
	texts := make([]string, len(values))
	for i, value := range values {
		texts[i] = string(value)
	}
	return Value("[" + strings.Join(texts, ", ") + "]")
}

// ValueOf writes a text that is valid for a key of the given form.
func ValueOf(form config.Form, text string) Value {
	_, notWhole := strconv.ParseUint(text, 10, 63)
	if form == config.Number && notWhole == nil || form == config.Boolean && (text == "true" || text == "false") {
		return Value(text)
	}
	return String(text)
}

func lunValue(lun config.LUN) Value {
	if lun.ReadOnly {
		return Value(fmt.Sprintf("{ disk = %s, read_only = true }", String(lun.Disk)))
	}
	return String(lun.Disk)
}

// Setting is a key with its value.
type Setting struct {
	Key   string
	Value Value
}

func (s Setting) line() string { return fmt.Sprintf("%s = %s\n", s.Key, s.Value) }

// Block is one that is to be added.
type Block struct {
	Type, Name string
	Settings   []Setting
	Blocks     []Block
}

func (b Block) text() string {
	return string(hclwrite.Format(b.tree().BuildTokens(nil).Bytes()))
}

func (b Block) tree() *hclwrite.Block {
	tree := hclwrite.NewBlock(b.Type, []string{b.Name})
	for _, s := range b.Settings {
		tree.Body().SetAttributeRaw(s.Key, hclwrite.Tokens{{Type: hclsyntax.TokenIdent, Bytes: []byte(s.Value)}})
	}
	for _, child := range b.Blocks {
		tree.Body().AppendBlock(child.tree())
	}
	return tree
}
