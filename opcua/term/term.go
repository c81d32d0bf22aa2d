// Package term keeps text from servers and users from acting on a terminal.
package term

import (
	"strconv"
	"strings"
	"unicode"
)

// Safe returns s with every character that doesn't print written as an escape, such as \x1b.
func Safe(s string) string {
	var out strings.Builder
	for _, r := range s {
		if unicode.IsGraphic(r) {
			out.WriteRune(r)
			continue
		}
		quoted := strconv.QuoteRuneToASCII(r)
		out.WriteString(quoted[1 : len(quoted)-1])
	}
	return out.String()
}

// SafeLines is Safe for text whose line breaks are wanted.
func SafeLines(s string) string {
	lines := strings.Split(s, "\n")
	for i, line := range lines {
		lines[i] = Safe(line)
	}
	return strings.Join(lines, "\n")
}
