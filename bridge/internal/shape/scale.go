package shape

import (
	"errors"
	"math"
	"math/big"
	"strconv"
)

// digits is how many of a float64's nearly 16 are kept. The rest may be the error of arithmetic.
const digits = 14

// Scale is the straight line through two points: From[0] becomes To[0], and From[1] becomes To[1].
type Scale struct {
	From [2]float64 `json:"from"`
	To   [2]float64 `json:"to"`
}

// Check says why s can't be applied in both directions, or returns nil.
func (s Scale) Check() error {
	switch {
	case s.From[0] == s.From[1]:
		return errors.New("both ends of `from` are the same: give the lowest and the highest raw value, such as 0..27648")
	case s.To[0] == s.To[1]:
		return errors.New("both ends of `to` are the same: give what the ends of `from` mean, such as 0..250")
	}
	for _, l := range []Line{s.Line(), s.Inverse().Line()} {
		if l.slope == 0 || math.IsInf(l.slope, 0) || math.IsInf(l.offset, 0) {
			return errors.New("`from` and `to` differ too much in size to calculate with: check their exponents")
		}
	}
	return nil
}

// Inverse returns the scale that undoes s.
func (s Scale) Inverse() Scale { return Scale{From: s.To, To: s.From} }

// Line is a Scale that is ready to calculate with.
type Line struct{ slope, offset float64 }

// Line works from the ends as they were written, so that 0.3 - 0.1 is 0.2.
func (s Scale) Line() Line {
	x0, x1, y0, y1 := decimal(s.From[0]), decimal(s.From[1]), decimal(s.To[0]), decimal(s.To[1])
	slope := y1.Quo(y1.Sub(y1, y0), x1.Sub(x1, x0))
	var l Line
	l.slope, _ = slope.Float64()
	l.offset, _ = y0.Sub(y0, x0.Mul(x0, slope)).Float64()
	return l
}

func decimal(x float64) *big.Rat {
	r, _ := new(big.Rat).SetString(strconv.FormatFloat(x, 'e', -1, 64))
	return r
}

// At returns what x becomes, without the noise of floating point: 3 tenths are 0.3.
func (l Line) At(x float64) float64 {
	product := float64(x * l.slope) // the conversion keeps ARM from fusing this with the sum
	// The error follows the terms' size. Their sum may be far smaller.
	return round(product+l.offset, max(math.Abs(product), math.Abs(l.offset)))
}

// round rounds y at the last of the digits that size has.
func round(y, size float64) float64 {
	switch {
	case math.IsInf(y, 0):
		return y
	case y == 0:
		return 0 // never -0
	}
	decimals := digits - 1 - max(exponent(size)-exponent(math.Abs(y)), 0)
	if decimals < 0 {
		return 0
	}
	var room [32]byte
	y, _ = strconv.ParseFloat(string(strconv.AppendFloat(room[:0], y, 'e', decimals, 64)), 64)
	return y
}

// exponent returns the power of ten of x's first digit. Unlike math.Log10, it is the same everywhere.
func exponent(x float64) int {
	_, binary := math.Frexp(x)
	e := binary*30103/100000 + 1
	for math.Pow10(e) > x {
		e--
	}
	return e
}

// AppendNumber appends a finite x as JSON, as a Double from a server is spelled.
func AppendNumber(dst []byte, x float64) []byte {
	if abs := math.Abs(x); abs != 0 && (abs < 1e-6 || abs >= 1e21) {
		return strconv.AppendFloat(dst, x, 'e', -1, 64)
	}
	return strconv.AppendFloat(dst, x, 'f', -1, 64)
}
