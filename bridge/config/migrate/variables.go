package migrate

import (
	"os"
	"regexp"
	"strconv"
	"strings"
)

var (
	onlyVariable = regexp.MustCompile(`^\$\{[A-Za-z_]\w*\}$`)
	variable     = regexp.MustCompile(`\$?\$\{[A-Za-z_]\w*\}`)
	// A default after a variable's name may be the secret itself.
	variableDefault = regexp.MustCompile(`(\$\{[A-Za-z_]\w*)[:?-][^}]*\}`)

	bareVariable     = regexp.MustCompile(`\$\$\{?|\$[A-Za-z_]\w*`)
	unquotedVariable = regexp.MustCompile(tomlInert.String() + `|\$\{[^}\n]*\}|\$[A-Za-z_]\w*`)
	usualVariable    = regexp.MustCompile(`^\$([A-Z][A-Z0-9]*(_[A-Z0-9]+)+|PASSWORD)$`)
)

// withoutVariables puts a digit for each variable, so that the rest of a text can be judged.
func withoutVariables(text string) string {
	return variable.ReplaceAllStringFunc(text, func(match string) string {
		if strings.HasPrefix(match, "$$") {
			return match
		}
		return "1"
	})
}

func (r *Result) dropDefaults(line int, texts ...*string) {
	for _, text := range texts {
		if plain := variableDefault.ReplaceAllString(*text, "$1}"); plain != *text {
			*text = plain
			r.note(line, "a variable's default isn't copied: set the variable")
		}
	}
}

// quoteVariables makes TOML of a file that Telegraf would parse only after replacing its variables.
func quoteVariables(text string) string {
	return unquotedVariable.ReplaceAllStringFunc(text, func(match string) string {
		if match[0] != '$' {
			return match
		}
		return strconv.Quote(match)
	})
}

// braced rewrites Telegraf's $NAME and $$ as our configuration spells them. A password that merely
// starts with $ must not be copied as the name of a variable.
func braced(key, text string) string {
	if _, set := os.LookupEnv(strings.TrimPrefix(text, "$")); key == "password" && !set && !usualVariable.MatchString(text) {
		return text
	}
	return bareVariable.ReplaceAllStringFunc(text, func(match string) string {
		switch match {
		case "$$":
			return "$"
		case "$${":
			return match
		}
		return "${" + match[1:] + "}"
	})
}
