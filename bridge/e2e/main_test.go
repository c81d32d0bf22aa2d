package e2e

import (
	"testing"

	"github.com/uabridge/uabridge/bridge/e2e/program"
)

func TestMain(m *testing.M) { program.Main(m) }
