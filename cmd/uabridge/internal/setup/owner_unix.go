//go:build unix

package setup

import (
	"os"
	"syscall"
)

// giveToOwnerOf hands what root has written to the owner of dir, so that the service can read it.
func giveToOwnerOf(dir string, file *os.File) error {
	var owner syscall.Stat_t
	if os.Geteuid() != 0 || syscall.Stat(dir, &owner) != nil {
		return nil
	}
	return file.Chown(int(owner.Uid), int(owner.Gid))
}
