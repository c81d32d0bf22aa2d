package uns_test

import (
	"fmt"
	"testing"

	"github.com/uabridge/uabridge/uns"
)

func TestEveryHeaderIsText(t *testing.T) {
	t.Parallel()
	_, _, headers := new(uns.Renderer).Render(&uns.Outgoing{
		Unit: "\xb0C", Value: []byte("1"), Headers: []uns.Header{{Key: uns.HeaderOriginalBytes, Value: []byte("W\xf6r")}},
	})
	if got := fmt.Sprintf("%s", headers); got != "[{engineering_unit \uFFFDC} {_original_bytes V/Zy}]" {
		t.Errorf("the headers are %q", got)
	}
}
