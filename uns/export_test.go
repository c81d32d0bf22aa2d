package uns

import "time"

func init() { probeInterval = 200 * time.Millisecond }
