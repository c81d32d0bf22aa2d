//go:build !linux

package program

import "os/exec"

func dieWithParent(*exec.Cmd) {}

func peakBytes(int) int64 { return 0 }
