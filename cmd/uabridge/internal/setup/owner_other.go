//go:build !unix

package setup

import "os"

func giveToOwnerOf(string, *os.File) error { return nil }
