package write

import (
	"encoding/json"
	"fmt"
	"math/big"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/bridge/internal/exchange/message"
)

// outsideLimits returns why w's min and max forbid a value, or "". They bind each element of an
// array, which may stand in a string as the bridge sends one.
func outsideLimits(w config.Write, value json.RawMessage) string {
	if w.Min == "" && w.Max == "" {
		return ""
	}
	var elements []json.RawMessage
	if json.Unmarshal([]byte(message.Text(value)), &elements) != nil || elements == nil {
		elements = []json.RawMessage{value}
	}
	least, _ := new(big.Rat).SetString(w.Min)
	most, _ := new(big.Rat).SetString(w.Max)
	for _, element := range elements {
		switch n := message.Number(element); {
		case n == nil:
			return fmt.Sprintf("%.40s is not a number, which min and max need", element)
		case least != nil && n.Cmp(least) < 0:
			return fmt.Sprintf("%s is below the write's min of %s", element, w.Min)
		case most != nil && n.Cmp(most) > 0:
			return fmt.Sprintf("%s is above the write's max of %s", element, w.Max)
		}
	}
	return ""
}
