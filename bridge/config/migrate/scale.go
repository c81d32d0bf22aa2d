package migrate

import (
	"fmt"
	"math"
	"regexp"
	"strconv"

	"github.com/uabridge/uabridge/bridge/config/internal/quantity"
	"github.com/uabridge/uabridge/bridge/config/tagfile"
)

// linear is a scaling that another tool applied: two raw values, and what it made of them.
type linear struct{ from, to [2]float64 }

var unscaled = byFactor(1, 0)

func byFactor(factor, offset float64) linear {
	return linear{[2]float64{0, 1}, [2]float64{offset, offset + factor}}
}

func (l linear) factor() float64 { return (l.to[1] - l.to[0]) / (l.from[1] - l.from[0]) }

// usable is false for a factor that is 0, infinite or no number.
func (l linear) usable() bool { return math.Abs(l.factor()) > 0 && !math.IsInf(l.factor(), 0) }

// then returns the scaling that applies next after l.
func (l linear) then(next linear) linear {
	if l == unscaled { // keeps the numbers that the user knows
		return next
	}
	for i, value := range l.to {
		l.to[i] = next.to[0] + (value-next.from[0])*next.factor()
	}
	return l
}

// applyTo also converts the row's deadband, which was the server's and so in raw units.
func (l linear) applyTo(row *tagfile.Row) {
	if l.from == l.to {
		return
	}
	row.ScaleFrom, row.ScaleTo = rangeText(l.from), rangeText(l.to)
	if deadband, err := quantity.Number(row.Deadband, ""); err == nil {
		row.Deadband = numberText(deadband * math.Abs(l.factor()))
	}
}

// numberText drops the last digits, which arithmetic has filled with noise.
func numberText(n float64) string {
	n, _ = strconv.ParseFloat(strconv.FormatFloat(n, 'g', 15, 64), 64)
	return strconv.FormatFloat(n, 'f', -1, 64)
}

func rangeText(ends [2]float64) string { return numberText(ends[0]) + ".." + numberText(ends[1]) }

var rangeCell = regexp.MustCompile(`^(.+?)\s*(?:\.{2,3}|…)\s*(.+)$`)

// pointed spells a list's range with decimal points, which is how the file that we write is read.
func pointed(cell, groupers string) (string, error) {
	if cell == "" {
		return "", nil
	}
	texts := rangeCell.FindStringSubmatch(cell)
	if texts == nil {
		return "", fmt.Errorf("%.40q is not a range, such as 0..27648", cell)
	}
	var ends [2]float64
	for i := range ends {
		var err error
		if ends[i], err = quantity.Signed(texts[i+1], groupers); err != nil {
			return "", err
		}
	}
	return rangeText(ends), nil
}
